/** Keeps the log in localStorage, one key per entry, and tracks what no saved copy holds yet. */

import { survey } from "sheet/data.js";
import { findElement, readData } from "sheet/dom.js";
import {
  entries,
  isEntry,
  isNewOrPreferred,
  notifyListeners,
  photosByContent,
  undoneIds,
  updateLog,
} from "sheet/log/entries.js";
import {
  inferPaths,
  migrateRecords,
  readStoredRecords,
  undoOutdatedEntries,
} from "sheet/log/migration.js";

/** @import { Entry } from "sheet/log/entries.js" */

const ENTRY_KEY_PATTERN = /^confabn\/log\/(\w+)\/(.+)$/s;
const SAVED_IDS_KEY = `confabn/saved/${survey.id}`;

/** @type {Entry[]} */
const fileEntries = readData("decisions").entries.filter(isEntry);
export const fileIds = new Set(fileEntries.map(({ id }) => id));
/** The entries in the copy that was last saved from this survey. @type {Set<string>} */
let savedIds = new Set();
let hasStorageFailed = false;

/**
 * If localStorage is disabled or full, shows a warning and returns null.
 * @template T @param {(storage: Storage) => T} action
 */
export function accessStorage(action) {
  try {
    return action(localStorage);
  } catch {
    hasStorageFailed = true;
    findElement("#storage-warning").hidden = false;
    return null;
  }
}

/** @param {Entry} entry */
const getStorageKey = ({ content, id }) => `confabn/log/${content}/${id}`;

/** Null unless it is an entry for a photo here. @param {string} key @param {string | null} json */
function parseStoredEntry(key, json) {
  const [, content, id] = ENTRY_KEY_PATTERN.exec(key) ?? [];
  const entry = photosByContent.has(content) && { ...JSON.parse(json ?? "{}"), content, id };
  return isEntry(entry) ? entry : null;
}

/** Changes the log and its storage. @param {Entry[]} added @param {Entry[]} removed */
export function writeEntries(added, removed = []) {
  accessStorage((storage) => {
    for (const entry of added) {
      const { id, content, ...fields } = entry;
      storage.setItem(getStorageKey(entry), JSON.stringify(fields));
    }
    // Only after the additions, so that a full storage keeps a note's previous draft.
    for (const entry of removed) storage.removeItem(getStorageKey(entry));
  });
  updateLog(added, removed);
}

/** A copy's entries, with those that this browser's older decisions add. @param {Entry[]} copyEntries */
export function reconcileCopy(copyEntries) {
  return [
    ...copyEntries,
    ...undoOutdatedEntries(copyEntries, accessStorage(readStoredRecords) ?? {}),
  ];
}

/** @param {Entry} entry */
export const isSaved = ({ id }) => savedIds.has(id) || fileIds.has(id);

/** The number of changed fields since the copy, this file or the last saved, that lacks fewest. */
export function countUnsavedChanges() {
  const counts = [fileIds, savedIds].map((ids) => {
    const changedFields = new Set();
    for (const { id, content, path, field, value } of entries.values()) {
      if (ids.has(id) || undoneIds.has(id)) continue;
      if (field !== "undo") changedFields.add(`${content}/${path}/${field}`);
      else if (ids.has(value ?? "")) changedFields.add(value);
    }
    return changedFields.size;
  });
  return Math.min(...counts);
}

export function markSaved() {
  savedIds = new Set(entries.keys());
  accessStorage((storage) => storage.setItem(SAVED_IDS_KEY, JSON.stringify([...savedIds])));
  notifyListeners([]);
}

/** The same photos may be open in another tab. @param {StorageEvent} event */
function handleStorageEvent({ key, oldValue, newValue }) {
  if (key === SAVED_IDS_KEY) {
    savedIds = new Set(JSON.parse(newValue ?? "[]"));
    return notifyListeners([]);
  }
  const entry = parseStoredEntry(key ?? "", newValue ?? oldValue);
  if (entry && newValue !== null) updateLog([entry]);
  else if (entry && !fileIds.has(entry.id)) updateLog([], [entry]);
}

/** The file's entries are not stored: opening a colleague's copy changes no other sheet. */
export function initStorage() {
  const storedEntries = accessStorage((storage) => {
    savedIds = new Set(JSON.parse(storage.getItem(SAVED_IDS_KEY) ?? "[]"));
    return Object.entries(storage).flatMap(([key, json]) => parseStoredEntry(key, json) ?? []);
  });
  updateLog([...fileEntries, ...(storedEntries ?? [])]);
  const records = accessStorage(readStoredRecords) ?? {};
  const migrated = migrateRecords(records, inferPaths(records)).filter(
    ({ id }) => !entries.has(id),
  );
  writeEntries([
    ...migrated,
    ...undoOutdatedEntries(fileEntries, records).filter(isNewOrPreferred),
  ]);

  addEventListener("storage", handleStorageEvent);
  addEventListener("beforeunload", (event) => {
    if (hasStorageFailed && countUnsavedChanges()) event.preventDefault();
  });
}
