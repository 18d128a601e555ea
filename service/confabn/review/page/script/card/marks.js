/** What is drawn over a photo: each finding's outline, and a numbered tag that covers no other. */

import { clamp, denormalizeBox, getPositionStyle, normalizeBox } from "sheet/card/view_geometry.js";
import { createElement, createSvgElement } from "sheet/dom.js";
import { describeWidth, getLevelStyle } from "sheet/format.js";
import { getFinal, getFindingLevel, isCorrected, isDismissed } from "sheet/log/final_results.js";

/** @import { Box, Finding, FindingEvidence, Photo, Result } from "sheet/data.js" */
/**
 * @typedef {FindingEvidence & {finding: Finding, number: number, isPrinted: boolean}} Mark
 *
 * @typedef {object} Scene
 * @property {Photo} photo
 * @property {Box} view
 * @property {number[]} size The viewport's width and height, in CSS pixels.
 * @property {Result} activeResult Its outlines are solid, and others dashed.
 * @property {(mark: Mark) => void} onSelect
 */

// In CSS pixels.
const CRACK_CLEARANCE = 6;
const TAG_HEIGHT = 22;
const TAG_CHARACTER_WIDTH = 7;

let maskCount = 0;

/** Null once the engineer has overruled the model's level for it. @param {Finding} finding */
export function getShownLevel(finding) {
  const isOverruled = !finding.isAdded && isCorrected(finding.result);
  const isCounted = getFinal(finding.result).findings.includes(finding);
  return isCounted && !isOverruled ? getFindingLevel(finding) : null;
}

/** @param {Finding} finding */
export function getTagStyle(finding) {
  const level = getShownLevel(finding);
  return level ? getLevelStyle(finding.result.model, level) : "";
}

/** @param {Mark} mark @param {Scene} scene */
function getClassNames({ finding, isPrinted }, { activeResult }) {
  const names = [
    isPrinted && "printed",
    finding.result !== activeResult && "other",
    finding.isAdded && "added",
    isDismissed(finding) && "dismissed",
  ];
  return names.filter(Boolean).join(" ");
}

/**
 * A band around the centerlines, whose inside is masked out: a line on each side of the crack,
 * which stays clear of it at bends and junctions too.
 * @param {Mark} mark @param {Scene} scene
 */
function createCrackOutline(mark, scene) {
  const [x, y, width, height] = denormalizeBox(scene.view, scene.photo.bounds);
  const cssPixel = width / scene.size[0];
  const clearWidth = (mark.finding.crack?.width_px ?? 0) + 2 * CRACK_CLEARANCE * cssPixel;
  const d = mark.centerlines.map((points) => `M${points.join("L")}`).join("");
  /** @param {string} stroke @param {number} thickness Of each side's line, in CSS pixels. */
  const createStroke = (stroke, thickness) =>
    createSvgElement("path", { d, stroke, "stroke-width": clearWidth + 2 * thickness * cssPixel });
  const [id, area] = [`crack-mask-${maskCount++}`, { x, y, width, height }];
  const outline = createSvgElement(
    "svg",
    { class: `crack ${getClassNames(mark, scene)}`, viewBox: `${x} ${y} ${width} ${height}` },
    createSvgElement(
      "mask",
      { id, maskUnits: "userSpaceOnUse", ...area },
      createSvgElement("rect", { fill: "white", ...area }),
      createStroke("black", 0),
    ),
    createSvgElement(
      "g",
      { mask: `url(#${id})` },
      createStroke("#000a", 3),
      createStroke("currentcolor", 2),
    ),
  );
  outline.addEventListener("click", () => scene.onSelect(mark));
  return outline;
}

/** @param {Mark} mark @param {Scene} scene */
function createBoxOutline(mark, scene) {
  return createElement("button", {
    className: `outline ${getClassNames(mark, scene)}`,
    style: getPositionStyle(normalizeBox(mark.finding.region, scene.photo.bounds), scene.view),
    tabIndex: -1,
    ariaLabel: `Finding ${mark.number}`,
    onclick: () => scene.onSelect(mark),
  });
}

/** @param {Box} first @param {Box} second */
function overlaps(first, second) {
  return [0, 1].every(
    (axis) =>
      first[axis] < second[axis] + second[axis + 2] && second[axis] < first[axis] + first[axis + 2],
  );
}

/**
 * The free position nearest to the anchor, in rows below it and then above.
 * @param {Box} preferred @param {Box[]} occupied @param {number[]} size @returns {Box}
 */
function placeTag([x, y, width, height], occupied, [maxX, maxY]) {
  /** @type {Box[]} */
  const candidates = [];
  for (const row of [0, 1, -1, 2, -2, 3, -3, 4, -4]) {
    for (const column of [0, 1, -1, 2, -2]) {
      const left = clamp(x + column * (width + 2), 0, Math.max(0, maxX - width));
      candidates.push([left, clamp(y + row * (height + 2), 0, maxY - height), width, height]);
    }
  }
  return candidates.find((box) => !occupied.some((other) => overlaps(box, other))) ?? candidates[0];
}

/** A crack's tag is above its topmost visible point. @param {Mark} mark @param {Scene} scene */
function findAnchor({ finding, centerlines }, { photo, view }) {
  const visibleRegion = denormalizeBox(view, photo.bounds);
  if (!overlaps(finding.region, visibleRegion)) return null;
  const points = centerlines.flat().filter(([x, y]) => overlaps([x, y, 1, 1], visibleRegion));
  const [x, y] = points.length
    ? points.reduce((top, point) => (point[1] < top[1] ? point : top))
    : finding.region;
  return normalizeBox([x, y, 0, 0], visibleRegion);
}

/** @param {Mark[]} marks @param {Scene} scene */
function createTags(marks, scene) {
  const [viewportWidth, viewportHeight] = scene.size;
  /** @type {Box[]} */
  const occupied = [];
  return marks.flatMap((mark) => {
    const [{ finding, number }, anchor] = [mark, findAnchor(mark, scene)];
    if (!anchor) return [];
    const text = finding.crack ? `${number} · ${describeWidth(finding.crack)}` : `${number}`;
    const gap = mark.centerlines.length ? 2 * CRACK_CLEARANCE : 0;
    const [x, y] = [anchor[0] * viewportWidth + gap, anchor[1] * viewportHeight - TAG_HEIGHT - gap];
    const width = 15 + TAG_CHARACTER_WIDTH * text.length;
    const box = placeTag([x, Math.max(0, y), width, TAG_HEIGHT], occupied, scene.size);
    occupied.push(box);
    // A fraction of the free space keeps the tag inside the photo at the printed size too.
    const [left, top] = [0, 1].map(
      (axis) => (100 * box[axis]) / Math.max(1, scene.size[axis] - box[axis + 2]),
    );
    const style = `left: ${left}%; top: ${top}%; translate: -${left}% -${top}%; --width: ${width}px;
      ${getTagStyle(finding)}`;
    const className = `tag ${getClassNames(mark, scene)}`;
    return createElement(
      "button",
      { className, style, tabIndex: -1, onclick: () => scene.onSelect(mark) },
      text,
    );
  });
}

/** Smaller outlines are on top of larger ones, and tags on top of all. */
export function createMarkElements(/** @type {Mark[]} */ marks, /** @type {Scene} */ scene) {
  /** @param {Mark} mark */
  const getArea = ({ finding, centerlines }) =>
    centerlines.length ? 0 : finding.region[2] * finding.region[3];
  const outlines = marks
    .toSorted((first, second) => getArea(second) - getArea(first))
    .map((mark) => (mark.centerlines.length ? createCrackOutline : createBoxOutline)(mark, scene));
  return [...outlines, ...createTags(marks, scene)];
}
