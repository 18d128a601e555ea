/** The end of a card: everyone's notes, the history of decisions, and the exclusion button. */

import { decideExclusion } from "sheet/card/result_section.js";
import { createElement, ignoreDoubleClick, setChildren } from "sheet/dom.js";
import { getActiveResult } from "sheet/list/selection.js";
import { finishNote, getEditableNote, removeNote, setNote } from "sheet/log/actions.js";
import { getHistory } from "sheet/log/entries.js";
import { getNotes, isExcluded } from "sheet/log/final_results.js";
import { describeAuthor } from "sheet/log/reviewers.js";

/** @import { Photo } from "sheet/data.js" */
/** @import { Entry } from "sheet/log/entries.js" */

const MAX_NOTE_LENGTH = 2000;
const TIME_FORMAT = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "short" }); // ISO.

/** @param {Entry} entry */
function describeAction({ field, value }) {
  const [kind, model, region] = field.split("/");
  /** What a value does, and what null does. @type {Record<string, string[]>} */
  const phrases = {
    level: [`set ${model} to ${value}`, `cleared ${model}`],
    aside: ["set it aside", "brought it back"],
    note: [`wrote “${value}”`, "removed a note"],
    dismissed: [`dismissed the finding at ${region}`, `restored the finding at ${region}`],
    added: [`marked ${region} as ${value}`, `removed the finding at ${region}`],
  };
  return phrases[kind]?.[value === null ? 1 : 0] ?? field;
}

/** @param {Entry} entry */
function createHistoryItem(entry) {
  const hasTime = entry.at > 1 && !Number.isNaN(new Date(entry.at).getTime()); // 0.1 stored none.
  const time = hasTime ? `${TIME_FORMAT.format(entry.at)} · ` : "";
  return createElement("li", {}, `${time}${describeAuthor(entry)} ${describeAction(entry)}`);
}

/** @param {Photo} photo */
export function createRemarks(photo) {
  const notes = createElement("ul", { className: "notes" });
  const historyList = createElement("ol", {});
  const history = createElement(
    "details",
    { className: "history" },
    createElement("summary", {}, "History"),
    historyList,
  );
  const noteInput = createElement("textarea", {
    rows: 1,
    maxLength: MAX_NOTE_LENGTH,
    placeholder: "Add a note",
    ariaLabel: "Note",
    oninput: () => setNote(getActiveResult(photo), noteInput.value),
    onblur: () => {
      finishNote();
      renderInput();
    },
  });
  const excludeButton = createElement(
    "button",
    {
      className: "exclude",
      title: "Not judgeable: leave it out of the levels and of training",
      onclick: ignoreDoubleClick(() => decideExclusion(getActiveResult(photo))),
    },
    createElement("kbd", {}, "X"),
    " Set aside",
  );

  /** The note in the text field is listed only in print. @param {Entry} note */
  function createNoteItem(note) {
    const isInField = note === getEditableNote(photo);
    const onclick = ignoreDoubleClick(() => removeNote(getActiveResult(photo), note));
    return createElement(
      "li",
      { className: isInField ? "in-field" : "" },
      createElement("p", {}, createElement("b", {}, `${describeAuthor(note)}: `), note.value),
      !isInField && createElement("button", { className: "quiet", onclick }, "Remove"),
    );
  }

  function renderInput() {
    const text = getEditableNote(photo)?.value ?? "";
    if (noteInput.value.trim() !== text) noteInput.value = text;
  }

  function render() {
    if (document.activeElement !== noteInput || !document.hasFocus()) renderInput();
    setChildren(notes, ...getNotes(photo).map(createNoteItem));
    setChildren(historyList, ...getHistory(photo).map(createHistoryItem));
    history.classList.toggle("unused", !getHistory(photo).length);
    excludeButton.ariaPressed = String(isExcluded(photo));
  }

  const controls = createElement("div", { className: "remarks" }, noteInput, excludeButton);
  return { elements: [notes, controls, history], noteInput, render };
}
