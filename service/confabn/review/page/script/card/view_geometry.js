/** Geometry of a view: the visible part of a photo, in fractions of its graded region. */

/** @import { Box, Photo } from "sheet/data.js" */

/** @type {Box} */
export const FULL_VIEW = [0, 0, 1, 1];
const MIN_VIEW_PIXELS = 32;

/** @param {number} value @param {number} minimum @param {number} maximum */
export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

/** `box` in fractions of `outer`. @param {Box} box @param {Box} outer @returns {Box} */
export function normalizeBox([x, y, width, height], [left, top, outerWidth, outerHeight]) {
  return [
    (x - left) / outerWidth,
    (y - top) / outerHeight,
    width / outerWidth,
    height / outerHeight,
  ];
}

/** The inverse of `normalizeBox`. @param {Box} box @param {Box} outer @returns {Box} */
export function denormalizeBox([x, y, width, height], [left, top, outerWidth, outerHeight]) {
  return [left + x * outerWidth, top + y * outerHeight, width * outerWidth, height * outerHeight];
}

/** The CSS position of `box` within `outer`. @param {Box} box @param {Box} outer */
export function getPositionStyle(box, outer) {
  const [left, top, width, height] = normalizeBox(box, outer).map((fraction) => 100 * fraction);
  return `left: ${left}%; top: ${top}%; width: ${width}%; height: ${height}%;`;
}

/** @param {Box} view @param {Photo} photo */
export const getAspect = (view, { bounds }) => (view[2] * bounds[2]) / (view[3] * bounds[3]);

/** Moves and shrinks `view` into the photo. @param {Box} view @returns {Box} */
export function clampView([x, y, requestedWidth, requestedHeight]) {
  const [width, height] = [Math.min(1, requestedWidth), Math.min(1, requestedHeight)];
  return [clamp(x, 0, 1 - width), clamp(y, 0, 1 - height), width, height];
}

/** A view of `region` with a margin. @param {Box} region @param {Photo} photo */
export function computeCloseView(region, photo) {
  const [x, y, width, height] = normalizeBox(region, photo.bounds);
  const paddedWidth = 1.25 * Math.max(region[2], (region[3] * 4) / 3, 96);
  const [viewWidth, viewHeight] = [
    paddedWidth / photo.bounds[2],
    (0.75 * paddedWidth) / photo.bounds[3],
  ];
  return clampView([
    x + (width - viewWidth) / 2,
    y + (height - viewHeight) / 2,
    viewWidth,
    viewHeight,
  ]);
}

/**
 * Zooms about `anchor`, a point in fractions of the view. The result fills as much of the stage
 * as the photo allows.
 * @param {Box} view @param {Photo} photo @param {number} stageAspect @param {number} factor
 * @param {number[]} anchor
 */
export function zoomView(view, photo, stageAspect, factor, [anchorX, anchorY]) {
  const [, , photoWidth, photoHeight] = photo.bounds;
  const spannedPixels = Math.max(view[2] * photoWidth, view[3] * photoHeight * stageAspect);
  const pixels = Math.max(spannedPixels / factor, MIN_VIEW_PIXELS);
  const width = Math.min(1, pixels / photoWidth);
  const height = Math.min(1, pixels / stageAspect / photoHeight);
  return clampView([
    view[0] + anchorX * (view[2] - width),
    view[1] + anchorY * (view[3] - height),
    width,
    height,
  ]);
}
