/** Keeps the selection and the scroll position in step. */

import { documentParsed, results, survey } from "sheet/data.js";
import { findElement } from "sheet/dom.js";
import { isUndecidedFilterActive } from "sheet/list/filters.js";
import {
  buildCardsAround,
  buildNearbyCards,
  cards,
  containers,
  getCardRect,
  getVisiblePhotos,
  listed,
  updateMatches,
} from "sheet/list/list.js";
import {
  getActiveResult,
  resetSelection,
  selectedResult,
  selectResult,
} from "sheet/list/selection.js";

/** @import { Photo, Result } from "sheet/data.js" */

const SCROLL_MARGIN = 8;
/** The top edge of the first photo, below the overview, must not change the selection. */
const MIN_VISIBLE_FRACTION = 0.4;

/** The `scrollY` that the selection already accounts for. */
let settledScrollY = 0;

/** The vertical range of the viewport between the toolbars. */
function getViewportBounds() {
  const nav = findElement("nav");
  const top = getComputedStyle(nav).position === "sticky" ? nav.offsetHeight : 0;
  return { top, bottom: findElement("footer").getBoundingClientRect().top };
}

/** The scroll that shows the result's level and buttons: 0 if they are in sight. */
function computeRevealOffset(/** @type {Result} */ result) {
  const extent = cards.get(result.photo)?.measureResult(result);
  if (!extent) return null;
  const { top, bottom } = getViewportBounds();
  const [overflowAbove, overflowBelow] = [
    top + extent.coveredHeight - extent.top,
    extent.bottom - bottom,
  ];
  if (overflowBelow > 1) return overflowBelow + SCROLL_MARGIN;
  // In a viewport too short for the whole row, its buttons are what must be in sight.
  const offset = Math.min(overflowAbove + SCROLL_MARGIN, -overflowBelow);
  return overflowAbove > 1 && offset > SCROLL_MARGIN ? -offset : 0;
}

/** @param {Result} result */
export const isInSight = (result) => computeRevealOffset(result) === 0;

/** Scrolls no further than it takes to show the selected result. */
export function revealSelection() {
  if (selectedResult) scrollBy(0, computeRevealOffset(selectedResult) ?? 0);
  settledScrollY = scrollY;
}

/** Moves focus to the list, so that Enter doesn't activate the last button again. */
export function focusList() {
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  if (selectedResult) containers[selectedResult.photo.index].focus({ preventScroll: true });
}

/** Selects `result` and scrolls to it. @param {Result} result */
export function scrollToResult(result) {
  selectResult(result);
  buildCardsAround(result.photo);
  const [{ top, bottom }, rect] = [getViewportBounds(), getCardRect(result.photo)];
  scrollBy(0, rect.top - top - Math.max(4, (bottom - top - rect.height) / 2));
  buildNearbyCards();
  revealSelection();
  focusList();
}

/** Selects the next or previous result. Returns whether one exists. @param {1 | -1} direction */
export function moveSelection(direction) {
  const index = selectedResult?.index ?? -1;
  const next =
    direction > 0
      ? listed.results.find((result) => result.index > index)
      : listed.results.findLast((result) => result.index < index);
  const target = next ?? selectedResult;
  if (target) scrollToResult(target);
  return next !== undefined;
}

/** @param {Photo} photo */
function getVisibleFraction(photo) {
  const [{ top, bottom }, rect] = [getViewportBounds(), getCardRect(photo)];
  const visibleHeight = Math.min(rect.bottom, bottom) - Math.max(rect.top, top);
  return visibleHeight > 0 ? visibleHeight / Math.min(rect.height, bottom - top) : 0;
}

/** Whether most of the selected photo's card is visible. */
export const isCardVisible = () =>
  selectedResult !== undefined && getVisibleFraction(selectedResult.photo) >= 0.5;

/** Once the user has scrolled the selection out of sight, the most visible photo takes it. */
export function followScroll() {
  if (listed.isPrinting || !selectedResult || scrollY === settledScrollY) return;
  settledScrollY = scrollY;
  buildNearbyCards();
  if (isInSight(selectedResult)) return;
  let { photo } = selectedResult;
  for (const candidate of getVisiblePhotos(0)) {
    if (getVisibleFraction(candidate) > Math.max(getVisibleFraction(photo), MIN_VISIBLE_FRACTION))
      photo = candidate;
  }
  selectResult(getActiveResult(photo));
}

/** Runs `render`, whose changes above the list must not shift it. @param {() => void} render */
export function preserveListPosition(render) {
  const getListTop = () => findElement("main").getBoundingClientRect().top;
  const [previousTop, wasSettled] = [getListTop(), scrollY === settledScrollY];
  render();
  if (scrollY) scrollBy(0, getListTop() - previousTop);
  if (wasSettled) settledScrollY = scrollY;
}

export function showFromTop() {
  updateMatches();
  resetSelection(listed.results);
  if (selectedResult) buildCardsAround(selectedResult.photo);
  findElement("#photos").scrollIntoView();
  settledScrollY = scrollY;
  buildNearbyCards();
}

/** Selects the result that contains the event's target, or that of its card. @param {Event} event */
function selectEventTarget({ target }) {
  if (!(target instanceof Element)) return;
  const [section, article] = [target.closest(".result"), target.closest("article")];
  if (section instanceof HTMLElement) selectResult(results[Number(section.dataset.index)]);
  else if (article) selectResult(getActiveResult(survey.photos[containers.indexOf(article)]));
  settledScrollY = scrollY;
}

/** A reload returns to the selected result. A pixel offset would skip photos in a shorter list. */
async function restorePosition() {
  history.scrollRestoration = "manual";
  const { surveyId, resultIndex } = history.state ?? {};
  const result = surveyId === survey.id ? results[resultIndex] : undefined;
  addEventListener("beforeunload", () => {
    history.replaceState(
      isCardVisible() ? { surveyId: survey.id, resultIndex: selectedResult?.index } : null,
      "",
    );
  });
  if (!result && !location.hash.startsWith("#show")) return;
  await documentParsed;
  if (scrollY) return; // The user has moved on while the file was loading.
  if (result && listed.results.includes(result) && !isUndecidedFilterActive())
    scrollToResult(result);
  else if (selectedResult) scrollToResult(selectedResult);
  else showFromTop();
}

export function initNavigation() {
  resetSelection(listed.results);
  buildNearbyCards();
  const main = findElement("main");
  main.addEventListener("click", selectEventTarget, { capture: true });
  main.addEventListener("focusin", (event) => {
    // Selecting redraws a figure's outlines, which would swallow a click that has begun on one.
    if (event.target instanceof Element && event.target.closest(".panel")) selectEventTarget(event);
  });
  main.addEventListener("click", (event) => {
    // A touch is followed by no key, and a field must stay where it is being edited.
    const isTouch = event instanceof PointerEvent && event.pointerType === "touch";
    const isField =
      event.target instanceof Element && event.target.closest("textarea, select, details");
    if (!isTouch && !isField) revealSelection();
  });
  addEventListener("scroll", () => {
    followScroll();
    buildNearbyCards();
  });
  addEventListener("resize", buildNearbyCards);
  restorePosition();
}
