/** Keyboard shortcuts and toolbar buttons. None of them decides a result that is out of sight. */

import { decideExclusion, decideLevel } from "sheet/card/result_section.js";
import { findElement, showMessage } from "sheet/dom.js";
import { saveCopy } from "sheet/export/saved_copy.js";
import { searchInput } from "sheet/list/filters.js";
import { cards, listed } from "sheet/list/list.js";
import {
  focusList,
  followScroll,
  isCardVisible,
  isInSight,
  moveSelection,
  revealSelection,
  scrollToResult,
} from "sheet/list/navigation.js";
import { selectedResult } from "sheet/list/selection.js";
import { redo, undo } from "sheet/log/actions.js";
import { getAgreementValue, getFinal } from "sheet/log/final_results.js";
import { describeListEnd } from "sheet/status.js";

/** @import { Figure } from "sheet/card/figure.js" */
/** @import { Result } from "sheet/data.js" */

const overlayButtons = [...findElement("#overlay").querySelectorAll("button")];

/** @param {HTMLButtonElement} selectedButton */
function setOverlay(selectedButton) {
  document.body.dataset.overlay = selectedButton.value;
  for (const button of overlayButtons) button.ariaPressed = String(button === selectedButton);
}

function cycleOverlay() {
  const index = overlayButtons.findIndex(({ value }) => value === document.body.dataset.overlay);
  setOverlay(overlayButtons[(index + 1) % overlayButtons.length]);
}

/** Runs `undo` or `redo`, and scrolls to the affected photo. @param {typeof undo} operation */
function navigateHistory(operation) {
  const [verb, pastTense] = operation === undo ? ["undo", "Undone"] : ["redo", "Redone"];
  const step = operation();
  if (!step) return showMessage(`There is nothing to ${verb}.`);
  showMessage(`${pastTense}: ${step.name}${step.result ? ` (${step.result.photo.name})` : ""}.`);
  if (step.result && listed.photos.includes(step.result.photo)) scrollToResult(step.result);
}

/** A conflict is skipped, as only choosing a level settles it. @param {Result} result */
function agreeAndAdvance(result) {
  const { isDecided, hasConflict, isExcluded } = getFinal(result);
  if (!isDecided && !hasConflict && !isExcluded) decideLevel(result, getAgreementValue(result));
  if (!moveSelection(1)) showMessage(describeListEnd());
}

/**
 * Wraps an action on the selected result. If that is out of sight, the key only scrolls to it.
 * @param {(result: Result) => void} action
 * @param {(result: Result) => unknown} isVisible
 */
const wrapSelectionAction =
  (action, isVisible = isInSight) =>
  () => {
    if (!selectedResult) return;
    if (isVisible(selectedResult)) return action(selectedResult);
    scrollToResult(selectedResult);
  };

/** For an action that decides nothing, a visible card is enough. @param {(result: Result) => void} action */
const wrapCardAction = (action) =>
  wrapSelectionAction(action, (result) => isInSight(result) || isCardVisible());

/** @param {(figure: Figure) => void} action */
const wrapFigureAction = (action) =>
  wrapCardAction(({ photo }) => {
    const figure = cards.get(photo)?.figure;
    if (figure) action(figure);
    revealSelection();
  });

/** @param {number} index */
const createLevelHandler = (index) =>
  wrapSelectionAction((result) => {
    if (index < result.model.levels.length) decideLevel(result, result.model.levels[index]);
  });

const [selectNext, selectPrevious] = [
  wrapCardAction(() => moveSelection(1)),
  wrapCardAction(() => moveSelection(-1)),
];
const zoomIn = wrapFigureAction((figure) => figure.stepZoom(1));

/** Handlers that repeat while the key is held. @type {Record<string, () => void>} */
const REPEATING_HANDLERS = {
  j: selectNext,
  k: selectPrevious,
  arrowdown: selectNext,
  arrowup: selectPrevious,
  arrowright: selectNext,
  arrowleft: selectPrevious,
  "+": zoomIn,
  "=": zoomIn,
  "-": wrapFigureAction((figure) => figure.stepZoom(-1)),
};

/** Handlers that ignore key repeat. @type {Record<string, () => void>} */
const SINGLE_HANDLERS = {
  ...Object.fromEntries([..."123456789"].map((digit, index) => [digit, createLevelHandler(index)])),
  enter: wrapSelectionAction(agreeAndAdvance),
  delete: wrapSelectionAction((result) => decideLevel(result, null)),
  x: wrapSelectionAction(decideExclusion),
  n: wrapCardAction(({ photo }) => cards.get(photo)?.noteInput.focus()),
  f: wrapFigureAction((figure) => figure.stepFinding(1)),
  "shift+f": wrapFigureAction((figure) => figure.stepFinding(-1)),
  d: wrapFigureAction((figure) => figure.toggleActiveFinding()),
  b: wrapFigureAction((figure) => figure.toggleDrawing()),
  escape: () => selectedResult && cards.get(selectedResult.photo)?.figure?.showWhole(),
  o: cycleOverlay,
  "/": () => searchInput.focus(),
  backspace: () => navigateHistory(undo),
  "ctrl+z": () => navigateHistory(undo),
  "ctrl+shift+z": () => navigateHistory(redo),
  "ctrl+y": () => navigateHistory(redo),
  "ctrl+s": saveCopy,
};

/** Such as "ctrl+shift+z". Shift applies only to letters, as some layouts need it for digits. */
function getShortcutName(/** @type {KeyboardEvent} */ { key, ctrlKey, metaKey, shiftKey }) {
  const shift = shiftKey && /^[a-z]$/i.test(key) ? "shift+" : "";
  return `${ctrlKey || metaKey ? "ctrl+" : ""}${shift}${key.toLowerCase()}`;
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const { target } = event;
  // Safari identifies the Enter that ends an IME composition only by keyCode 229.
  if (event.altKey || event.isComposing || event.keyCode === 229) return;
  if (!(target instanceof Element)) return;
  const name = getShortcutName(event);
  const hasNativeAction = /^(enter|arrow.*)$/.test(name) && target.matches("a, button, summary");
  followScroll(); // The scroll event may not have been dispatched yet.

  if (name === "enter" && event.repeat) {
    event.preventDefault();
  } else if (target.matches("textarea, input, select") && name !== "ctrl+s") {
    const endsEditing = name === "escape" || (name === "enter" && !event.shiftKey);
    if (!endsEditing || target.closest("#originals")) return;
    event.preventDefault();
    focusList();
  } else if (document.querySelector(":popover-open")) {
    // The menu has the keys until it is closed.
  } else if (name.startsWith("arrow") && !isCardVisible()) {
    // While no photo is visible, the arrow keys keep their default scrolling.
  } else if (!hasNativeAction && (name in REPEATING_HANDLERS || name in SINGLE_HANDLERS)) {
    event.preventDefault();
    if (name in REPEATING_HANDLERS) REPEATING_HANDLERS[name]();
    else if (!event.repeat) SINGLE_HANDLERS[name]();
  }
}

/**
 * A focused link or button would consume the next Enter, so focus returns to the list.
 * Controls that toggle in place, such as a summary, keep it when activated by keyboard.
 * @param {MouseEvent} event
 */
function releaseFocus({ target, type, detail }) {
  if (!(target instanceof Element) || target.closest("#originals")) return;
  const isKeyboardClick = type === "click" && detail === 0;
  if (
    isKeyboardClick &&
    target.closest("summary, label, .directory button, .views, .tools, #overlay, #undo, #export")
  )
    return;
  if (!target.closest("a, button, summary, #filters label")) return;
  setTimeout(() => {
    // The user may have moved on to a field by now.
    if (!document.activeElement?.matches("textarea, select, input:not([type=checkbox])"))
      focusList();
  });
}

export function initControls() {
  addEventListener("keydown", handleKeyDown);
  for (const eventType of /** @type {const} */ (["click", "auxclick", "contextmenu"])) {
    addEventListener(eventType, releaseFocus, { capture: true });
  }

  // A select loses focus after a pointer change, and keeps it after a keyboard change.
  let usesPointer = true;
  addEventListener("pointerdown", () => (usesPointer = true));
  addEventListener("keydown", () => (usesPointer = false));
  addEventListener("change", ({ target }) => {
    if (usesPointer && target instanceof HTMLSelectElement) focusList();
  });

  for (const button of overlayButtons) {
    // A phone shows only the active button.
    button.onclick = () => (button.ariaPressed === "true" ? cycleOverlay() : setOverlay(button));
  }
  setOverlay(overlayButtons[0]);
  findElement("#undo").onclick = () => navigateHistory(undo);
  findElement("#to-overview").onclick = () => scrollTo(0, 0);
}
