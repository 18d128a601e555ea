/** The footer: the selected result, and the counts of decisions and of unsaved changes. */

import { results, ungradedNames } from "sheet/data.js";
import { findElement } from "sheet/dom.js";
import { formatCount, formatNumber } from "sheet/format.js";
import { isUndecidedFilterActive } from "sheet/list/filters.js";
import { listed } from "sheet/list/list.js";
import { selectedResult } from "sheet/list/selection.js";
import { canUndo } from "sheet/log/actions.js";
import { entries } from "sheet/log/entries.js";
import { countUnsavedChanges, isSaved } from "sheet/log/storage.js";
import { computeReviewCounts } from "sheet/stats.js";

/** @param {string} selector @param {string} text @param {string} className */
function setStatusText(selector, text, className = "") {
  const element = findElement(selector);
  element.className = className;
  // A screen reader announces every assignment, even of the same text.
  if (element.textContent !== text) element.textContent = text;
}

/** The whole survey's progress, in the words that the overview and the footer share. */
export function describeProgress() {
  const counts = computeReviewCounts(results);
  const { pending, decided, total } = counts;
  const isDone = !pending && !ungradedNames.length;
  const remainder = ungradedNames.length
    ? `, ${formatNumber(ungradedNames.length)} not graded`
    : "";
  return {
    ...counts,
    isDone,
    pendingText: isDone
      ? "✓ Done"
      : `${formatNumber(pending)} to review${pending ? "" : remainder}`,
    decidedText: `${formatNumber(decided)} of ${formatCount(total, "result")} decided`,
  };
}

export function describeListEnd() {
  if (!listed.results.length && !isUndecidedFilterActive()) return "No photo passes these filters.";
  const { total, decided } = computeReviewCounts(listed.results);
  if (total > decided)
    return `The end of this list, with ${formatCount(total - decided, "result")} undecided.`;
  const { pending } = computeReviewCounts(results);
  const remainder = pending ? ` Outside it: ${formatNumber(pending)} to review.` : "";
  return `Nothing in this list is left to decide.${remainder}`;
}

export function renderSelection() {
  const { photo, model } = selectedResult ?? {};
  setStatusText("#selection", photo ? `${model?.label} · ${photo.name.split("/").at(-1)}` : "");
}

export function renderStatus() {
  const { isDone, pendingText, decidedText } = describeProgress();
  setStatusText("#count", `${pendingText} · ${decidedText}`, isDone ? "done" : "");
  setStatusText("#end", describeListEnd());
  const changeCount = countUnsavedChanges();
  const hasSavedEntries = [...entries.values()].some(isSaved);
  if (changeCount) setStatusText("#unsaved", formatCount(changeCount, "unsaved change"), "pending");
  else setStatusText("#unsaved", hasSavedEntries ? "All saved in a copy" : "");
  findElement("#save-copy").classList.toggle("primary", changeCount > 0);
  findElement("#undo", HTMLButtonElement).disabled = !canUndo();
}
