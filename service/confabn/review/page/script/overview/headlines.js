/** Above the overview table: each model's worst level, and the progress of the review. */

import { results, survey } from "sheet/data.js";
import { createElement, findElement, setChildren } from "sheet/dom.js";
import {
  createBadge,
  createNotApplicableBadge,
  formatCount,
  formatNumber,
  getLevelStyle,
} from "sheet/format.js";
import { buildFilterLink, REVIEW_FILTER } from "sheet/list/filters.js";
import { computeStats } from "sheet/stats.js";
import { describeProgress } from "sheet/status.js";

/** @import { Model } from "sheet/data.js" */
/** @import { Stats } from "sheet/stats.js" */

const resultsByModel = Map.groupBy(results, ({ model }) => model);

/** The worst level, if there is one, and what stands for it. @param {Model} model @param {Stats} stats */
export function describeWorstLevel(model, { levelCounts, confirmedLevels, notApplicable }) {
  const worst = model.levels.findLast((level) => levelCounts.has(level));
  const placeholder = notApplicable ? createNotApplicableBadge(false) : "–";
  return {
    worst,
    badge: worst ? createBadge(model, worst, confirmedLevels.has(worst)) : placeholder,
  };
}

/** @param {string} name @param {HTMLElement} lead @param {[number, string][]} segments */
function createHeadline(name, lead, segments) {
  const bars = segments.map(
    ([count, style]) => count > 0 && createElement("i", { style: `${style} flex: ${count}` }),
  );
  const title = createElement("p", { className: "eyebrow" }, name);
  return createElement(
    "div",
    {},
    title,
    lead,
    createElement("div", { className: "distribution" }, ...bars),
  );
}

/** @param {Model} model */
function createModelHeadline(model) {
  const stats = computeStats(resultsByModel.get(model) ?? []);
  const { worst, badge } = describeWorstLevel(model, stats);
  const counts = model.levels.map((level) => stats.levelCounts.get(level) ?? 0);
  const total = formatCount(
    counts.reduce((sum, count) => sum + count),
    survey.videos.length ? "result" : "photo",
  );
  const caption = worst
    ? `at worst, in ${formatNumber(stats.levelCounts.get(worst) ?? 0)} of ${total}`
    : "No photo has a level.";
  return createHeadline(
    model.label,
    createElement("p", { className: "lead" }, badge, caption),
    model.levels.map((level, index) => [counts[index], getLevelStyle(model, level)]),
  );
}

function createReviewHeadline() {
  const { pending, decided, total, isDone, pendingText, decidedText } = describeProgress();
  const lead = createElement(
    "p",
    { className: isDone ? "lead done" : "lead" },
    createElement(
      "b",
      {},
      pending
        ? createElement("a", { href: buildFilterLink(REVIEW_FILTER) }, pendingText)
        : pendingText,
    ),
    decidedText,
  );
  return createHeadline("Review", lead, [
    [decided, "--level-color: var(--accent);"],
    [pending, "--level-color: #f2c14e;"],
    [total - decided - pending, ""],
  ]);
}

export function renderHeadlines() {
  setChildren(
    findElement("#headlines"),
    ...survey.models.map(createModelHeadline),
    createReviewHeadline(),
  );
}
