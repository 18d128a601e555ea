/** Who wrote an entry. A browser has a random id, and ids with the same name are one reviewer. */

import { survey } from "sheet/data.js";
import { readData } from "sheet/dom.js";
import { entries, notifyListeners } from "sheet/log/entries.js";
import { accessStorage } from "sheet/log/storage.js";

/** @import { Entry } from "sheet/log/entries.js" */
/** @typedef {Record<string, {name: string, at: number}>} Reviewers By id. */

const OWN_ID_KEY = "confabn/reviewer";
const REVIEWERS_KEY = "confabn/reviewers";

/** @type {Map<string, Reviewers[string]>} */
const reviewers = new Map();
let ownId = accessStorage((storage) => storage.getItem(OWN_ID_KEY));

/** 64 random bits. */
export const createId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** Created on first use, unless another tab has created it by then. */
export function getOwnId() {
  ownId ??= accessStorage((storage) => storage.getItem(OWN_ID_KEY));
  return ownId ?? storeOwnId(createId());
}

/** @param {string} id */
function storeOwnId(id) {
  ownId = id;
  accessStorage((storage) => storage.setItem(OWN_ID_KEY, id));
  return id;
}

/** @param {string | null | undefined} id */
const getName = (id) => reviewers.get(id ?? "")?.name ?? "";

export const getOwnName = () => getName(ownId);

/** @param {Entry} entry */
export const isOwn = ({ author }) =>
  author === ownId || (getOwnName() !== "" && getName(author) === getOwnName());

/** An entry without an author is from an earlier release, and most likely the user's own. */
export const isEditable = (/** @type {Entry} */ entry) => !entry.author || isOwn(entry);

/** A name that means the same in every browser. @param {Entry} entry */
export const getAuthorName = ({ author }) =>
  author ? getName(author) || `Reviewer ${author.slice(-4)}` : "Unnamed";

/** @param {Entry} entry */
export const describeAuthor = (entry) =>
  isOwn(entry) && !getOwnName() ? "You" : getAuthorName(entry);

/** Each reviewer's latest name is kept. @param {Reviewers | null | undefined} source */
function mergeReviewers(source) {
  for (const [id, reviewer] of Object.entries(source ?? {})) {
    if (typeof reviewer?.name === "string" && reviewer.at > (reviewers.get(id)?.at ?? 0))
      reviewers.set(id, reviewer);
  }
}

function mergeStoredReviewers() {
  mergeReviewers(accessStorage((storage) => JSON.parse(storage.getItem(REVIEWERS_KEY) ?? "{}")));
}

/** @param {Reviewers | undefined} source */
export function storeReviewers(source) {
  mergeReviewers(source);
  const json = JSON.stringify(Object.fromEntries(reviewers));
  accessStorage((storage) => storage.setItem(REVIEWERS_KEY, json));
  notifyListeners(survey.photos);
}

/** @param {string} name */
export function setOwnName(name) {
  const at = Math.max(Date.now(), (reviewers.get(getOwnId())?.at ?? 0) + 1);
  storeReviewers({ [getOwnId()]: { name: name.trim(), at } });
}

/** Continues as the reviewer `id`, such as on another machine. @param {string} id */
export function adoptReviewer(id) {
  storeOwnId(id);
  storeReviewers({});
}

/** The names of the log's authors, and no others. */
export function exportReviewers() {
  const authors = new Set([...entries.values()].map(({ author }) => author));
  return Object.fromEntries([...reviewers].filter(([id]) => authors.has(id)));
}

mergeReviewers(readData("decisions").reviewers);
mergeStoredReviewers();

addEventListener("storage", ({ key, newValue }) => {
  if (key === OWN_ID_KEY) ownId = newValue ?? ownId;
  else if (key === REVIEWERS_KEY) mergeStoredReviewers();
  else return;
  notifyListeners(survey.photos);
});
