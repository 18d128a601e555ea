/**
 * Converts what releases 0.1 and 0.2 stored into log entries.
 *
 * An entry's id is derived from its record, so every browser makes the same entries of one copy.
 * The old storage keys are left as they are, as those releases' sheets still read them.
 */

import { results, survey } from "sheet/data.js";
import { photosByContent } from "sheet/log/entries.js";
import { getLevelField } from "sheet/log/final_results.js";

/** @import { Entry } from "sheet/log/entries.js" */
/**
 * Release 0.2's decisions, by `PHOTO_ID/FIELD`. `saved` is the value in the last saved copy.
 * @typedef {Record<string, {value: string | null, at: number, saved?: string | null}>} Records
 */

const V0_1_TIMESTAMP = 1; // It stored none. Release 0.2 migrated its decisions with this one.

/** @param {Records} records @param {Record<string, string>} paths By photo id, where known. */
export function migrateRecords(records, paths) {
  const keys = Object.keys(records).filter((key) => records[key].value !== null);
  const keysByPhoto = Map.groupBy(keys.sort(), (key) => key.split("/")[0]);
  /** @param {string} key @param {string[]} covers */
  const buildId = (key, covers = []) =>
    [key, records[key].at, records[key].value, ...covers].join("@");
  return [...keysByPhoto].flatMap(([photoId, photoKeys]) =>
    photoKeys.map((key) => {
      const [content, copyIndex] = photoId.split("-");
      const { value, at } = records[key];
      const field = key.slice(photoId.length + 1);
      const covers = photoKeys
        .filter((other) => field === "aside" && other.startsWith(`${photoId}/level/`))
        .map((other) => buildId(other));
      /** @type {Entry} */
      const entry = {
        id: buildId(key, covers),
        content,
        copyIndex: Number(copyIndex),
        field,
        value,
        at,
      };
      if (paths[photoId]) entry.path = paths[photoId];
      if (covers.length) entry.covers = covers;
      return entry;
    }),
  );
}

/** This survey's decisions in the storage formats of both releases. @param {Storage} storage */
export function readStoredRecords(storage) {
  /** @type {Records} */
  const records = {};
  for (const storageKey of Object.keys(storage)) {
    const [, key, content] = /^confabn\/((\w+)-\d+\/.+)$/s.exec(storageKey) ?? [];
    if (photosByContent.has(content)) records[key] = JSON.parse(storage[storageKey]);
  }
  for (const result of results) {
    const key = `${result.photo.id}/${getLevelField(result)}`;
    const value = storage.getItem(`confabn:${result.model.name}:${result.photo.pathId}`);
    if (value && !(records[key]?.at > V0_1_TIMESTAMP))
      records[key] = { ...records[key], value, at: V0_1_TIMESTAMP };
  }
  return records;
}

/**
 * Storage has no paths. A photo without duplicates gets its present one, so that its decisions
 * stay with it if it is copied later.
 * @param {Records} records
 */
export function inferPaths(records) {
  const photoIds = new Set(Object.keys(records).map((key) => key.split("/")[0]));
  const uniquePhotos = [...photosByContent.values()].flatMap((photos) =>
    photos.length === 1 && !photoIds.has(`${photos[0].content}-1`) ? photos : [],
  );
  return {
    ...Object.fromEntries(uniquePhotos.map(({ id, path }) => [id, path])),
    ...survey.legacyPaths,
  };
}

/**
 * Undoes those of a copy's migrated entries that this browser's user changed after saving them.
 * Other differences can't be told from a colleague's, and remain as conflicts.
 * @param {Entry[]} copyEntries @param {Records} storedRecords @returns {Entry[]}
 */
export function undoOutdatedEntries(copyEntries, storedRecords) {
  return copyEntries.flatMap(({ id, content, copyIndex, field, value, at }) => {
    const record = storedRecords[`${content}-${copyIndex}/${field}`];
    const isOutdated = record?.at > at && record.saved === value;
    return isOutdated ? { id: `undo@${id}`, content, field: "undo", value: id, at } : [];
  });
}
