/**
 * What an engineer can decide, as log entries, and the undo history.
 *
 * An action replaces only the user's own entries, so differing from a colleague is a conflict.
 * An action on a result that is already in conflict replaces everyone's, which settles it.
 */

import { entries, getHeads, isNewOrPreferred, photosByContent } from "sheet/log/entries.js";
import {
  getAgreementValue,
  getFinal,
  getLevelField,
  getNotes,
  isDismissed,
  isExcluded,
} from "sheet/log/final_results.js";
import { createId, getOwnId, isEditable, isOwn } from "sheet/log/reviewers.js";
import { isSaved, writeEntries } from "sheet/log/storage.js";

/** @import { Box, Finding, Photo, Result } from "sheet/data.js" */
/** @import { Entry } from "sheet/log/entries.js" */
/**
 * @typedef {object} Step One undoable action.
 * @property {string} name For messages such as "Undone: the note".
 * @property {Result | null} result The selection at that time. Null for loading a copy.
 * @property {Entry[]} entries
 * @property {Entry[]} [undos] The entries that undid it.
 */

const MAX_SIBLINGS = 8;

/** @type {Step[]} */
const undoStack = [];
/** @type {Step[]} */
let redoStack = [];
/** The step of the note that is being typed. @type {Step | undefined} */
let noteStep;

export const canUndo = () => undoStack.length > 0;

/** @param {Photo} photo @param {string} field */
const listHeads = (photo, field) => getHeads(photo).get(field) ?? [];

/** @param {Photo} photo @param {string} field @param {string | null} value @param {Entry[]} replaced */
function createEntry(photo, field, value, replaced) {
  const { content, path } = photo;
  const siblings = (photosByContent.get(content) ?? []).filter((other) => other !== photo);
  /** @type {Entry} */
  const entry = { id: createId(), content, path, field, value, at: Date.now(), author: getOwnId() };
  if (replaced.length) entry.replaces = replaced.map(({ id }) => id);
  if (siblings.length) entry.siblings = siblings.slice(0, MAX_SIBLINGS).map((other) => other.path);
  return entry;
}

/** @param {string} name @param {Result | null} result @param {Entry[]} stepEntries */
function commitStep(name, result, stepEntries) {
  if (!stepEntries.length) return;
  undoStack.push({ name, result, entries: stepEntries });
  redoStack = [];
  writeEntries(stepEntries);
}

/** Sets the level, and ends the photo's exclusion. @param {Result} result @param {string | null} value */
function createLevelEntries(result, value, isSettlement = false) {
  const [{ photo }, field] = [result, getLevelField(result)];
  const [levels, exclusions] = [field, "aside"].map((name) =>
    listHeads(photo, name).filter((entry) => isSettlement || isEditable(entry)),
  );
  const isUnchanged =
    value === null
      ? !levels.length
      : !isSettlement && !isExcluded(photo) && levels.length === 1 && levels[0].value === value;
  return [
    ...(isUnchanged ? [] : [createEntry(photo, field, value, levels)]),
    ...(exclusions.length ? [createEntry(photo, "aside", null, exclusions)] : []),
  ];
}

/** @param {Result} result @param {string | null} level Null withdraws the user's own decision. */
export function setLevel(result, level) {
  const isSettlement = level !== null && getFinal(result).hasConflict;
  const verb = level === getAgreementValue(result) ? "agreeing with" : "correcting to";
  const name = level ? `${isSettlement ? "settling as" : verb} ${level}` : "clearing the decision";
  commitStep(name, result, createLevelEntries(result, level, isSettlement));
}

/** @param {Result} result */
export function toggleExclusion(result) {
  const { photo } = result;
  const exclusions = listHeads(photo, "aside");
  if (isExcluded(photo))
    return commitStep("bringing back", result, [createEntry(photo, "aside", null, exclusions)]);
  const isSettlement = photo.results.some((other) => getFinal(other).hasConflict);
  const covers = [...getHeads(photo).values()]
    .flat()
    .filter((entry) => entry.field.startsWith("level/") && (isSettlement || isEditable(entry)))
    .map(({ id }) => id);
  const entry = createEntry(photo, "aside", "yes", exclusions.filter(isEditable));
  commitStep("setting aside", result, [covers.length ? { ...entry, covers } : entry]);
}

/** The note that the user's text field edits. @param {Photo} photo */
export const getEditableNote = (photo) =>
  getNotes(photo).findLast(isOwn) ?? getNotes(photo).findLast(isEditable);

/** Stores each keystroke. Until the note is finished or saved, each takes the last one's place. */
export function setNote(/** @type {Result} */ result, /** @type {string} */ text) {
  const [{ photo }, value] = [result, text.trim().toWellFormed() || null];
  const step = undoStack.at(-1);
  const draft = step === noteStep && step?.result?.photo === photo && step.entries[0];
  if (step && draft && !redoStack.length && !isSaved(draft)) {
    step.entries = [{ ...draft, id: createId(), value, at: Date.now() }];
    return writeEntries(step.entries, [draft]);
  }
  const note = getEditableNote(photo);
  if (value === (note?.value ?? null)) return;
  commitStep("the note", result, [createEntry(photo, "note", value, note ? [note] : [])]);
  noteStep = undoStack.at(-1);
}

/** The next edit is a new entry, so that the history and undo keep this text. */
export function finishNote() {
  noteStep = undefined;
}

/** @param {Result} result @param {Entry} note */
export function removeNote(result, note) {
  commitStep("removing a note", result, [createEntry(result.photo, "note", null, [note])]);
}

/** Dismisses or restores a model's finding, or removes an added one. @param {Finding} finding */
export function toggleFinding(finding) {
  const { result, field, isAdded } = finding;
  const value = isAdded || isDismissed(finding) ? null : "yes";
  const verb = isAdded ? "removing" : value ? "dismissing" : "restoring";
  const entry = createEntry(result.photo, field, value, listHeads(result.photo, field));
  commitStep(`${verb} a finding`, result, [entry]);
}

/**
 * Adds a finding or changes its level, which by default is the result's. A result that it
 * outranks gets that level too. Returns the finding's field.
 * @param {Result} result @param {Box} region @param {string} [requestedLevel]
 */
export function addFinding(result, region, requestedLevel) {
  const [{ photo, model }, final] = [result, getFinal(result)];
  const severity = model.levels.indexOf(final.level ?? "");
  const level = requestedLevel ?? model.levels[Math.max(1, severity)];
  const setsLevel = model.levels.indexOf(level) > severity;
  const field = `added/${model.name}/${region}`;
  commitStep(requestedLevel ? "a finding's level" : "adding a finding", result, [
    createEntry(photo, field, level, listHeads(photo, field)),
    ...(setsLevel ? createLevelEntries(result, level) : []),
  ]);
  return field;
}

/** Returns the entries that were new. @param {string} fileName @param {Entry[]} copyEntries */
export function mergeCopy(fileName, copyEntries) {
  const newEntries = copyEntries.filter(({ id }) => !entries.has(id));
  writeEntries(copyEntries.filter((entry) => entries.has(entry.id) && isNewOrPreferred(entry)));
  commitStep(`loading ${fileName}`, null, newEntries);
  return newEntries;
}

/** @param {Entry} target @returns {Entry} */
function createUndo({ id, content }) {
  return { id: createId(), content, field: "undo", value: id, at: Date.now(), author: getOwnId() };
}

/** Loaded entries are only forgotten here. An `undo` entry would reach their authors too. */
export function undo() {
  const step = undoStack.pop();
  if (!step) return;
  redoStack.push(step);
  step.undos = step.result ? step.entries.map(createUndo) : [];
  writeEntries(step.undos, step.result ? [] : step.entries);
  return step;
}

export function redo() {
  const step = redoStack.pop();
  if (!step) return;
  undoStack.push(step);
  writeEntries(step.result ? (step.undos ?? []).map(createUndo) : step.entries);
  return step;
}
