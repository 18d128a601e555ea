/** Below a photo: the open finding's caption and buttons, and the strip of close views. */

import { getShownLevel, getTagStyle } from "sheet/card/marks.js";
import { FULL_VIEW, getAspect, getPositionStyle } from "sheet/card/view_geometry.js";
import { createElement, ignoreDoubleClick, showMessage } from "sheet/dom.js";
import { describeWidth, formatLength } from "sheet/format.js";
import { addFinding, toggleFinding } from "sheet/log/actions.js";
import { getFinal, isDismissed } from "sheet/log/final_results.js";

/** @import { Mark } from "sheet/card/marks.js" */
/** @import { Evidence, Finding, Photo } from "sheet/data.js" */

/** Dismissing never lowers a level, so the user is told when one has lost its evidence. */
export function correctFinding(/** @type {Finding} */ finding) {
  toggleFinding(finding);
  const [{ model }, { level, findings }] = [finding.result, getFinal(finding.result)];
  if (level && level !== model.levels[0] && !findings.length)
    showMessage(
      `No ${model.label} finding is left, and the level is still ${level}. Choose the right one.`,
    );
}

/** @param {Finding} finding */
function createLevelSelect({ result, region, level }) {
  const options = result.model.levels
    .slice(1)
    .map((value) => createElement("option", { value, selected: value === level }, value));
  const select = createElement("select", { ariaLabel: "The finding's level" }, ...options);
  select.onchange = () => addFinding(result, region, select.value);
  return select;
}

/** @param {Mark} mark */
export function createFindingControls({ finding, number }) {
  const { result, crack, isAdded } = finding;
  const parts = [
    `${number}`,
    result.model.label,
    isDismissed(finding) ? "dismissed" : !isAdded && !crack && getShownLevel(finding),
    crack && describeWidth(crack),
    crack && `${formatLength(crack.length_px, crack.length_mm)} long`,
  ];
  return [
    createElement("span", {}, parts.filter(Boolean).join(" · ")),
    isAdded && result.model.levels.length > 2 && createLevelSelect(finding),
    createElement(
      "button",
      { className: "dismiss", onclick: ignoreDoubleClick(() => correctFinding(finding)) },
      createElement("kbd", {}, "D"),
      isAdded ? " Remove" : isDismissed(finding) ? " Restore" : " Dismiss",
    ),
  ];
}

/** @param {Photo} photo @param {Evidence} evidence @param {Mark} [mark] Absent for the whole photo. */
export function createViewButton(photo, evidence, mark) {
  const { view = FULL_VIEW, image = "" } = mark ?? {};
  const style = getPositionStyle(image ? view : FULL_VIEW, view);
  return createElement(
    "button",
    { className: mark?.isPrinted ? "printed" : "" },
    createElement(
      "div",
      { className: "viewport", style: `--aspect: ${getAspect(view, photo)}` },
      createElement("img", { src: image || evidence.image, alt: "", style }),
    ),
    createElement("span", { className: "tag" }, "whole"),
  );
}

/** @param {HTMLElement} button @param {Mark} mark */
export function labelViewButton(button, { finding, number }) {
  const text = `${number} ${isDismissed(finding) ? "dismissed" : (getShownLevel(finding) ?? "")}`;
  button.classList.toggle("dismissed", isDismissed(finding));
  button.lastChild?.replaceWith(
    createElement("span", { className: "tag", style: getTagStyle(finding) }, text.trim()),
  );
}
