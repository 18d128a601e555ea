/** Formats levels, numbers and review reasons as text and colors. */

import { NOT_APPLICABLE } from "sheet/data.js";
import { createElement } from "sheet/dom.js";

/** @import { Crack, Model, Result } from "sheet/data.js" */

/** @param {number} value */
export const formatNumber = (value) => value.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Only exactly 0 and 1 are shown as 0% and 100%. @param {number} fraction */
export function formatPercent(fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  return fraction < 1 && fraction >= 0.995 ? ">99%" : `${Math.round(100 * fraction)}%`;
}

/** @param {string[]} items Those after the first `limit` are only counted. */
export function formatList(items, limit = 3) {
  const rest = items.length > limit ? [`${formatNumber(items.length - limit)} more`] : [];
  return new Intl.ListFormat("en").format([...items.slice(0, limit), ...rest]);
}

/** Such as "1:02.5". @param {number} seconds */
export function formatVideoTime(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

/** @param {number | null} pixels @param {number | null} millimeters */
export function formatWidth(pixels, millimeters) {
  if (millimeters !== null) return `${millimeters.toFixed(millimeters < 1 ? 2 : 1)} mm`;
  return pixels === null ? "too thin to measure" : `${Math.round(pixels)} px`;
}

/** @param {number} pixels @param {number | null} millimeters */
export function formatLength(pixels, millimeters) {
  if (millimeters === null) return `${formatNumber(Math.round(pixels))} px`;
  return millimeters < 1000
    ? `${Math.round(millimeters)} mm`
    : `${(millimeters / 1000).toFixed(2)} m`;
}

/** The width, and its class where the scale is known. @param {Crack} crack */
export function describeWidth({ width_px, width_mm, width_class, too_thin }) {
  const width = too_thin ? formatWidth(null, null) : formatWidth(width_px, width_mm);
  return width_class ? `${width} (${width_class})` : width;
}

const LEVEL_COLORS = ["#238551", "#f2cf4e", "#f08c2e", "#c62b28"];

/** CSS variables for a level's background, from green to red, and a contrasting text color. */
export function getLevelStyle(/** @type {Model} */ { levels }, /** @type {string} */ level) {
  const position = (levels.indexOf(level) / (levels.length - 1)) * (LEVEL_COLORS.length - 1);
  const [from, to] = [LEVEL_COLORS[Math.floor(position)], LEVEL_COLORS[Math.ceil(position)]];
  const textColor = position > 0.2 && position < 2.6 ? "#1b1400" : "white";
  return `--level-color: color-mix(in oklch, ${from}, ${to} ${100 * (position % 1)}%);
    --level-text-color: ${textColor};`;
}

/** @param {Model} model @param {string} level @param {boolean} isConfirmed By the engineer. */
export function createBadge(model, level, isConfirmed) {
  return createElement(
    "b",
    { className: "badge", style: getLevelStyle(model, level) },
    level,
    isConfirmed && " ✓",
  );
}

/** @param {boolean} isConfirmed By the engineer. */
export function createNotApplicableBadge(isConfirmed) {
  return createElement("b", { className: "badge" }, NOT_APPLICABLE, isConfirmed && " ✓");
}

/** @param {Result} result @param {string} level */
export const formatProbability = ({ model, probabilities }, level) =>
  formatPercent(probabilities[model.levels.indexOf(level)]);

/** The explanation of a result's review status. @param {Result} result */
export function describeReviewReasons({ model, level, reasons, plausible, findings, isDisputed }) {
  const worst = model.levels.at(-1);
  const hasWorstFinding = findings.some((finding) => finding.level === worst);
  /** @type {Record<string, string>} */
  const messageByReason = {
    MAY_BE_MORE_SEVERE: hasWorstFinding
      ? `A spot may be ${worst}: see the close views.`
      : `It may be ${worst}: the model can't rule that out.`,
    UNCERTAIN: `The model is torn: anything from ${plausible} is plausible.`,
    UNCALIBRATED: "The model was checked on too few photos to vouch for any answer.",
    WIDTH_UNCERTAIN: "At this resolution, a crack's width fits more than one class.",
    UNFAMILIAR:
      "The model learned from no photos like this, so its level may mean nothing. " +
      "If this isn't the structure, set it aside.",
    TOO_DARK: "The photo is dark, which can hide distress.",
    TOO_BRIGHT: "The photo is washed out, which can hide distress.",
    NO_COLOR: "The photo has no color, which this model relies on.",
    BLURRED: "The photo is blurred, which can hide fine distress.",
  };
  const messages = reasons.map(
    (reason) => messageByReason[reason] ?? `The model's doubt: ${reason}.`,
  );
  const defaultMessage =
    level === worst
      ? "This is the model's worst level, so it needs your decision."
      : "The model raised no doubt.";
  if (isDisputed && !(hasWorstFinding && reasons.includes("MAY_BE_MORE_SEVERE"))) {
    messages.unshift(`A spot looks worse than ${level}: see the close views.`);
  }
  return messages.join(" ") || defaultMessage;
}
