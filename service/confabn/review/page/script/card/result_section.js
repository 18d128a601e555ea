/** One model's result in a card: its level, any conflict, and the level buttons. */

import { createElement, ignoreDoubleClick, setChildren, showMessage } from "sheet/dom.js";
import {
  createBadge,
  createNotApplicableBadge,
  describeReviewReasons,
  formatLength,
  formatList,
  formatPercent,
  formatProbability,
  formatWidth,
  getLevelStyle,
} from "sheet/format.js";
import { setLevel, toggleExclusion } from "sheet/log/actions.js";
import { getFinal } from "sheet/log/final_results.js";
import { describeAuthor, isEditable } from "sheet/log/reviewers.js";
import { computeCrackStats } from "sheet/stats.js";

/** @import { Result } from "sheet/data.js" */
/** @import { Entry } from "sheet/log/entries.js" */

/** A defect's level is not its frame's, which the probabilities describe. @param {Result} result */
const isDefect = ({ photo }) => (photo.frame?.defectId ?? null) !== null;

/** @param {Entry[]} entries */
const listAuthors = (entries) => formatList([...new Set(entries.map(describeAuthor))]);

/** Runs `action`, and explains a conflict that it starts or ends. */
function reportConflict(/** @type {Result} */ { photo }, /** @type {() => void} */ action) {
  const countConflicts = () =>
    photo.results.filter((result) => getFinal(result).hasConflict).length;
  const previousCount = countConflicts();
  action();
  if (countConflicts() > previousCount)
    showMessage("That differs from a colleague's decision. Choose again to settle the conflict.");
  else if (countConflicts() < previousCount) showMessage(`Settled the conflict on ${photo.name}.`);
}

/** @param {Result} result @param {string | null} level */
export function decideLevel(result, level) {
  reportConflict(result, () => setLevel(result, level));
  const others = getFinal(result).opinions.filter((entry) => !isEditable(entry));
  if (level === null && others.length)
    showMessage(`The decision of ${listAuthors(others)} stays. Choose a level to differ from it.`);
}

/** @param {Result} result */
export const decideExclusion = (result) => reportConflict(result, () => toggleExclusion(result));

/** @param {Result} result */
function createDetails(result) {
  const { model, version, probabilities, attentionProbabilities, confidence, plausible } = result;
  /** @param {number} fraction */
  const createBarCell = (fraction) =>
    createElement("td", { style: `--fraction: ${100 * fraction}%` }, formatPercent(fraction));
  const titles = ["", "Perception branch", "Attention branch"].map((text) =>
    createElement("th", {}, text),
  );
  const rows = model.levels.map((level, index) => {
    const cells = [
      createElement("th", {}, level),
      createBarCell(probabilities[index]),
      createBarCell(attentionProbabilities[index]),
    ];
    return createElement("tr", { style: getLevelStyle(model, level) }, ...cells);
  });
  const hasProbabilities = result.level !== null && !result.isDisputed && !isDefect(result);
  const paragraphs = [
    hasProbabilities &&
      `Plausible: ${plausible}. The perception branch gives the answer. The attention branch is ` +
        "the model's first opinion, which draws the heat map.",
    result.level !== null &&
      result.isDisputed &&
      `Plausible: ${plausible}. A closer view disputes the level, so no chances are shown.`,
    `Trust in the heat map (t) is ${confidence.toFixed(2)}, from 0 to 1. It is not the chance ` +
      "that the level is right.",
    `Model ${model.name}, version ${version}.`,
  ];
  return createElement(
    "details",
    {},
    createElement("summary", {}, "Details"),
    hasProbabilities && createElement("table", {}, createElement("tr", {}, ...titles), ...rows),
    ...paragraphs.map((text) => text && createElement("p", {}, text)),
  );
}

/** What the model said, for a result that has a decision. @param {Result} result */
function describeModelLevel(result) {
  const { level, isDisputed } = result;
  if (level === null) return "The model said n/a.";
  if (isDefect(result)) return `The model said ${level}.`;
  return isDisputed
    ? `The model said ${level}, which a closer view disputed.`
    : `The model said ${level}, with a chance of ${formatProbability(result, level)}.`;
}

/** The badge, its caption, and the explanation below them. @param {Result} result */
function describeResult(result) {
  const { level, selectedLevel, isExcluded, isDecided, hasConflict, opinions, extent } =
    getFinal(result);
  const credit = `by ${listAuthors(opinions).replace(/\bYou\b/, "you")}`;
  if (isExcluded) {
    const badge = createElement("b", { className: "badge" }, "set aside");
    return {
      badge,
      caption: credit,
      explanation: "Not judgeable, so it has no level in the survey.",
    };
  }
  const badge = level
    ? createBadge(result.model, level, isDecided)
    : createNotApplicableBadge(isDecided);
  if (hasConflict) {
    const positions = opinions.map(
      (entry) =>
        `${describeAuthor(entry)}: ${entry.field === "aside" ? "set aside" : entry.value}.`,
    );
    const advice = "The worse level counts until you choose one to settle it.";
    return { badge, caption: "Conflict", explanation: [...positions, advice].join(" ") };
  }
  if (level === null) {
    const explanation = "The photo shows a material that this model doesn't grade.";
    return { badge, caption: isDecided ? `Agreed ${credit}` : "", explanation };
  }
  const extentText = extent ? `${formatPercent(extent)} of the photo` : "";
  if (selectedLevel) {
    const captions =
      level === result.level ? [`Agreed ${credit}`, extentText] : [`Corrected ${credit}`];
    return {
      badge,
      caption: captions.filter(Boolean).join(" · "),
      explanation: describeModelLevel(result),
    };
  }
  const certainty = result.isDisputed
    ? "disputed by a closer view"
    : `${formatProbability(result, level)} chance`;
  const captions = [!isDefect(result) && certainty, extentText];
  return {
    badge,
    caption: captions.filter(Boolean).join(" · "),
    explanation: describeReviewReasons(result),
  };
}

/** @param {Result} result */
function createCrackMeasures(result) {
  const { widthPx, widthMm, widthClass, lengthPx, lengthMm } = computeCrackStats([result]);
  if (lengthPx === null) return [];
  const texts = [
    `Widest: ${formatWidth(widthPx, widthMm)}${widthClass && ` (${widthClass})`}`,
    `Total length: ${formatLength(lengthPx, lengthMm)}`,
  ];
  return texts.map((text) => createElement("span", {}, text));
}

/** @param {Result} result */
export function createResultSection(result) {
  const [lead, measures, explanationElement] = ["lead", "measures", "explanation"].map(
    (className) => createElement("p", { className }),
  );
  const levelButtons = result.model.levels.map((value, index) =>
    createElement(
      "button",
      { value, onclick: ignoreDoubleClick(() => decideLevel(result, value)) },
      index < 9 && createElement("kbd", {}, `${index + 1}`),
      ` ${value}`,
    ),
  );
  const buttonRow = createElement("p", { className: "choices" }, ...levelButtons);
  const children = [lead, measures, explanationElement, buttonRow, createDetails(result)];
  const element = createElement("section", { className: "result" }, ...children);
  element.dataset.index = String(result.index);

  function render() {
    const { badge, caption, explanation } = describeResult(result);
    const { isPending, isDecided, hasConflict, selectedLevel } = getFinal(result);
    const name = createElement("span", { className: "eyebrow" }, result.model.label);
    setChildren(lead, name, badge, createElement("span", {}, caption));
    setChildren(measures, ...createCrackMeasures(result));
    setChildren(explanationElement, explanation);
    explanationElement.classList.toggle("flagged", isPending);
    explanationElement.classList.toggle("decided", isDecided);
    explanationElement.classList.toggle("conflict", hasConflict);
    for (const button of levelButtons)
      button.ariaPressed = String(isDecided && button.value === selectedLevel);
  }
  return { element, lead, buttonRow, render };
}
