/**
 * The list of photos. It is virtualized: only cards near the viewport are built, and the others
 * are empty containers.
 */

import { createCard, createHeading } from "sheet/card/card.js";
import { documentParsed, readEvidence, results, survey } from "sheet/data.js";
import { createElement, findElement, setChildren } from "sheet/dom.js";
import { createFilterPredicate } from "sheet/list/filters.js";
import { addSelectionListener, selectedResult } from "sheet/list/selection.js";
import { addChangeListener } from "sheet/log/entries.js";

/** @import { Photo, Result } from "sheet/data.js" */

const PRELOADED_CARD_COUNT = 3;

export const containers = survey.photos.map((photo) =>
  createElement("article", { className: "empty", tabIndex: -1 }, createHeading(photo)),
);

/** @type {Map<Photo, ReturnType<typeof createCard>>} */
export const cards = new Map();

/**
 * The matches when the filters were last applied. A decision removes nothing, as the next
 * photo would shift under the same key or pointer. While `isPrinting`, every card stays built.
 * @type {{results: Result[], photos: Photo[], isPrinting: boolean}}
 */
export const listed = { results: [], photos: [], isPrinting: false };

/** @param {Photo} photo */
export const getCardRect = (photo) => containers[photo.index].getBoundingClientRect();

/** The index in `listed.photos` of the first photo that ends below `y`. @param {number} y */
function findFirstIndexBelow(y) {
  let [low, high] = [0, listed.photos.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (getCardRect(listed.photos[middle]).bottom > y) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {number} margin The number of extra photos on each side. */
export function getVisiblePhotos(margin) {
  return listed.photos.slice(
    Math.max(0, findFirstIndexBelow(0) - margin),
    findFirstIndexBelow(innerHeight) + 1 + margin,
  );
}

/** Does nothing while the photo's evidence may still arrive. @param {Photo} photo */
export function buildCard(photo) {
  if (cards.has(photo)) return;
  const evidence = readEvidence(photo);
  if (!evidence && document.readyState === "loading") return;
  containers[photo.index].style.height = "";
  containers[photo.index].classList.remove("empty");
  cards.set(photo, createCard(containers[photo.index], photo, evidence));
}

/** Builds its neighbors too, so that none changes height after a scroll to it. */
export function buildCardsAround(/** @type {Photo} */ photo) {
  const index = listed.photos.indexOf(photo);
  listed.photos
    .slice(Math.max(0, index - PRELOADED_CARD_COUNT - 1), index + PRELOADED_CARD_COUNT + 1)
    .forEach(buildCard);
}

/** Builds the cards near the viewport, and empties the others but keeps their height. */
export function buildNearbyCards() {
  if (listed.isPrinting) return;
  const nearbyPhotos = getVisiblePhotos(PRELOADED_CARD_COUNT);
  const distantPhotos = [...cards.keys()].filter(
    (photo) => !nearbyPhotos.includes(photo) && photo !== selectedResult?.photo,
  );
  const heights = distantPhotos.map((photo) => getCardRect(photo).height);
  for (const [index, photo] of distantPhotos.entries()) {
    containers[photo.index].style.height = heights[index] ? `${heights[index]}px` : "";
    containers[photo.index].classList.add("empty");
    setChildren(containers[photo.index], createHeading(photo));
    cards.delete(photo);
  }
  nearbyPhotos.forEach(buildCard);
}

/** Updates `listed` from the current filters and decisions. */
export function updateMatches() {
  listed.results = results.filter(createFilterPredicate());
  const photos = new Set(listed.results.map(({ photo }) => photo));
  listed.photos = [...photos];
  for (const photo of survey.photos) {
    const container = containers[photo.index];
    if (container.hidden === photos.has(photo)) container.hidden = !container.hidden;
  }
}

export function initList() {
  findElement("main").append(...containers);
  updateMatches();
  addChangeListener((photos) => {
    for (const photo of photos) cards.get(photo)?.render();
  });
  addSelectionListener((photos) => {
    for (const photo of photos) {
      containers[photo.index].classList.toggle("current", photo === selectedResult?.photo);
      cards.get(photo)?.renderSelection();
    }
  });
  // Evidence blocks keep arriving until the browser has parsed the whole file.
  const timer = setInterval(buildNearbyCards, 200);
  documentParsed.then(() => {
    clearInterval(timer);
    buildNearbyCards();
  });
}
