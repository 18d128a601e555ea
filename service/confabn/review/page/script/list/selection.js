/** The one selected result, which keyboard shortcuts act on. */

import { getFinal } from "sheet/log/final_results.js";

/** @import { Photo, Result } from "sheet/data.js" */

/** @type {Result | undefined} */
export let selectedResult;

/** @type {Map<Photo, Result>} */
const lastSelections = new Map();
/** @type {((photos: Photo[]) => void)[]} */
const listeners = [];
/** @type {Set<Result>} */
let listedResults = new Set();

/** @param {(photos: Photo[]) => void} listener Called with the photos that lost or gained it. */
export function addSelectionListener(listener) {
  listeners.push(listener);
}

/** @param {Result | undefined} result */
export function selectResult(result) {
  if (result) lastSelections.set(result.photo, result);
  if (result === selectedResult) return;
  const photos = [selectedResult, result].flatMap((selection) => selection?.photo ?? []);
  selectedResult = result;
  for (const listener of listeners) listener(photos);
}

/** The photo's last selected result, or else its first in the list. @param {Photo} photo */
export function getActiveResult(photo) {
  return (
    lastSelections.get(photo) ??
    photo.results.find((result) => listedResults.has(result)) ??
    photo.results.find((result) => !getFinal(result).isOptional) ??
    photo.results[0]
  );
}

/** Starts over at the first of a new list. @param {Result[]} results */
export function resetSelection(results) {
  const photos = [...lastSelections.keys()];
  listedResults = new Set(results);
  lastSelections.clear();
  selectResult(results[0]);
  for (const listener of listeners) listener(photos);
}
