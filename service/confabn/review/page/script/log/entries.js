/**
 * The decision log: a set of immutable entries, which merges by union.
 *
 * An entry names the entries that it replaces, so no clock decides between two people. Entries that
 * nothing replaces are a field's heads, and heads that differ are a conflict.
 * `confabn.review.decision_log` reads a log by the same rules.
 */

import { survey } from "sheet/data.js";

/** @import { Photo } from "sheet/data.js" */
/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} content The photo's `content`.
 * @property {string} field `level/MODEL`, `aside`, `note`, `dismissed/MODEL/X,Y,W,H/LEVEL`,
 *   `added/MODEL/X,Y,W,H`, or `undo`, whose value is an entry's id. Undoing an `undo` is a redo.
 * @property {string | null} value Null clears the field.
 * @property {number} at In milliseconds since 1970. It orders the display only.
 * @property {string} [path] The photo's `path` at that time, which tells identical files apart.
 * @property {number} [copyIndex] Release 0.2's way to tell them apart, used without `path`.
 * @property {string[]} [siblings] The paths of other identical files at that time.
 * @property {string} [author] A reviewer's id. Releases 0.1 and 0.2 recorded none.
 * @property {string[]} [replaces]
 * @property {string[]} [covers] The level entries that an exclusion overrides.
 *
 * @typedef {Map<string, Entry[]>} Heads By field, oldest first. Cleared fields are absent.
 */

/** By id. It includes entries for photos that aren't in this survey. @type {Map<string, Entry>} */
export const entries = new Map();
/** @type {Set<string>} */
export const undoneIds = new Set();
/** Identical files, in the order of `copyIndex`. @type {Map<string, Photo[]>} */
export const photosByContent = Map.groupBy(
  survey.photos.toSorted((first, second) => first.copyIndex - second.copyIndex),
  ({ content }) => content,
);

/** @type {Map<string, Set<string>>} */
const idsByContent = new Map();
/** @type {{history: Entry[], heads: Heads}[]} */
const photoLogs = survey.photos.map(() => ({ history: [], heads: new Map() }));
/** @type {((photos: Photo[]) => void)[]} */
const listeners = [];

/** A new object after each change to the photo's entries. @param {Photo} photo */
export const getHeads = (photo) => photoLogs[photo.index].heads;

/** The photo's entries that aren't undone, oldest first. @param {Photo} photo */
export const getHistory = (photo) => photoLogs[photo.index].history;

/** @param {(photos: Photo[]) => void} listener Called with the photos that changed. */
export function addChangeListener(listener) {
  listeners.push(listener);
}

/** @param {Photo[]} photos */
export function notifyListeners(photos) {
  for (const listener of listeners) listener(photos);
}

/** @param {any} entry From a file or from storage. @returns {entry is Entry} */
export function isEntry(entry) {
  const { id, content, field, value, at, path = "", author = "" } = entry ?? {};
  const { siblings = [], replaces = [], covers = [] } = entry ?? {};
  const lists = [[id, content, field, value ?? "", path, author], siblings, replaces, covers];
  return (
    Number.isFinite(at) &&
    value !== undefined &&
    lists.every((list) => Array.isArray(list) && list.every((text) => typeof text === "string"))
  );
}

/** Two sources may know a migrated entry under different paths, and any merge keeps the same. */
export function isNewOrPreferred(/** @type {Entry} */ entry) {
  const known = entries.get(entry.id);
  return !known || (entry.path ?? "") > (known.path ?? "");
}

/** @param {Entry[]} added @param {Entry[]} removed */
export function updateLog(added, removed = []) {
  for (const { id, content } of removed) {
    entries.delete(id);
    idsByContent.get(content)?.delete(id);
  }
  for (const entry of added) {
    if (!isNewOrPreferred(entry)) continue;
    entries.set(entry.id, entry);
    idsByContent.set(entry.content, (idsByContent.get(entry.content) ?? new Set()).add(entry.id));
  }
  const contents = new Set([...added, ...removed].map(({ content }) => content));
  notifyListeners([...contents].flatMap(rebuildPhotoLogs));
}

/** Returns the photos that have this content. @param {string} content */
function rebuildPhotoLogs(content) {
  const contentEntries = [...(idsByContent.get(content) ?? [])]
    .flatMap((id) => entries.get(id) ?? [])
    .sort((first, second) => first.at - second.at || (first.id < second.id ? -1 : 1));
  const undos = contentEntries.filter(({ field }) => field === "undo");
  const redoneIds = new Set(undos.map(({ value }) => value));
  for (const { id } of contentEntries) undoneIds.delete(id);
  for (const { id, value } of undos) if (value && !redoneIds.has(id)) undoneIds.add(value);

  const photos = photosByContent.get(content) ?? [];
  for (const { index } of photos) photoLogs[index].history = [];
  for (const entry of contentEntries) {
    if (entry.field === "undo" || undoneIds.has(entry.id)) continue;
    for (const photo of matchPhotos(entry, photos)) getHistory(photo).push(entry);
  }
  for (const photo of photos) photoLogs[photo.index].heads = selectHeads(getHistory(photo));
  return photos;
}

/** Among identical `photos`, those to which `entry` applies. @param {Entry} entry @param {Photo[]} photos */
function matchPhotos({ path, copyIndex = 0, siblings = [], field }, photos) {
  if (!photos.length) return [];
  if (path === undefined) return [photos[Math.min(copyIndex, photos.length - 1)]];
  const exactMatch = photos.find((photo) => photo.path === path);
  if (exactMatch) return [exactMatch];
  const others = photos.filter((photo) => !siblings.includes(photo.path));
  // A duplicate was set aside and then deleted, which must not exclude the rest.
  if (!others.length && field === "aside") return [];
  const candidates = others.length ? others : photos;
  const scores = candidates.map((photo) => scorePathMatch(path, photo.path));
  const maxScore = Math.max(...scores);
  return candidates.filter((_, index) => scores[index] === maxScore);
}

/** The number of common trailing components. Equal depth breaks a tie. */
function scorePathMatch(/** @type {string} */ first, /** @type {string} */ second) {
  const [firstParts, secondParts] = [first.split("/"), second.split("/")];
  let score = firstParts.length === secondParts.length ? 0.5 : 0;
  while (firstParts.length && firstParts.pop() === secondParts.pop()) score++;
  return score;
}

/** @param {Entry[]} history @returns {Heads} */
function selectHeads(history) {
  const replacedIds = new Set(history.flatMap(({ replaces }) => replaces ?? []));
  // An entry stays replaced if its replacement was itself replaced, and then undone.
  for (const id of replacedIds) {
    for (const ancestorId of entries.get(id)?.replaces ?? []) replacedIds.add(ancestorId);
  }
  const heads = history.filter(({ id, value }) => value !== null && !replacedIds.has(id));
  return Map.groupBy(heads, ({ field }) => field);
}
