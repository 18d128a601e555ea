/** Saves the sheet with its log as one file, and merges such a file's log into this one. */

import { documentParsed, results, survey } from "sheet/data.js";
import { createElement, findElement, showMessage } from "sheet/dom.js";
import { downloadFile } from "sheet/export/files.js";
import { formatCount, formatList, formatNumber } from "sheet/format.js";
import { mergeCopy } from "sheet/log/actions.js";
import { entries, isEntry, photosByContent, undoneIds } from "sheet/log/entries.js";
import { getFinal } from "sheet/log/final_results.js";
import { migrateRecords } from "sheet/log/migration.js";
import { exportReviewers, storeReviewers } from "sheet/log/reviewers.js";
import { markSaved, reconcileCopy } from "sheet/log/storage.js";
import { exportedSourceUrls } from "sheet/source_directory.js";

/** @import { Entry } from "sheet/log/entries.js" */
/** @import { Reviewers } from "sheet/log/reviewers.js" */

/** The decisions and the survey precede the images, so only this much of a file is read. */
const MAX_PREFIX_BYTES = 128 * 1024 * 1024;

/** Escapes "<", so no text can close the element. @param {string} id @param {object} data */
function createDataBlock(id, data) {
  const text = JSON.stringify(data).replaceAll("<", "\\u003c");
  return createElement("script", { type: "application/json", id }, text);
}

export async function saveCopy() {
  await documentParsed;
  const loadingNotice = /** @type {HTMLElement} */ (findElement("#loading").cloneNode(true));
  loadingNotice.hidden = false;
  const sortedEntries = [...entries.values()].sort((first, second) =>
    first.id < second.id ? -1 : 1,
  );
  const body = [
    loadingNotice,
    createDataBlock("decisions", { entries: sortedEntries, reviewers: exportReviewers() }),
    createDataBlock("whereabouts", exportedSourceUrls),
    // An evidence block without a sibling is where the file was cut short.
    ...[...document.querySelectorAll("[data-copied]")].filter(({ nextSibling }) => nextSibling),
  ];
  const name = `${survey.title}-survey.html`;
  downloadFile(name, "text/html", [
    `<!doctype html>\n<html lang="en">\n${document.head.outerHTML}\n<body>\n`,
    ...body.map((element) => `${element.outerHTML}\n`),
    "</body>\n</html>\n",
  ]);
  markSaved();
  showMessage(`Saving ${name}, with all decisions and notes, among your downloads.`);
}

/** Throws if the block is damaged, and is null if it is absent. @param {string} html @param {string} id */
function parseDataBlock(html, id) {
  return JSON.parse(new RegExp(`json" id="${id}"[^>]*>([^<]*)`).exec(html)?.[1] ?? "null");
}

/** The paths of release 0.2's photo ids. @param {string} html */
function parseLegacyPaths(html) {
  try {
    /** @type {{title: string, photos: {id: string, name: string}[]}} */
    const { title, photos } = parseDataBlock(html, "survey");
    return Object.fromEntries(photos.map(({ id, name }) => [id, `${title}/${name}`]));
  } catch {
    return {}; // The file is cut short. Its decisions are matched by copy index.
  }
}

/** Null if it is damaged. @param {string} html @returns {{entries: Entry[], reviewers?: Reviewers} | null} */
function parseLog(html) {
  try {
    const data = parseDataBlock(html, "decisions") ?? {};
    const log = data.entries ? data : { entries: migrateRecords(data, parseLegacyPaths(html)) };
    return log.entries.every(isEntry) ? log : null;
  } catch {
    return null;
  }
}

/** Merges a saved copy's log as one undo step, and names the photos in conflict. */
export async function loadDecisions(/** @type {File} */ file) {
  const log = parseLog(await file.slice(0, MAX_PREFIX_BYTES).text());
  const isCutShort = !(await file.slice(-1024).text()).includes("</html>");
  if (!log)
    return showMessage(
      `${file.name} is damaged or cut short, so nothing was loaded. Ask for it again.`,
    );
  if (!log.entries.length)
    return showMessage(`${file.name} holds no decisions. Choose a file made with “Save a copy”.`);
  storeReviewers(log.reviewers);
  const newEntries = new Set(mergeCopy(file.name, reconcileCopy(log.entries)));

  const decisions = log.entries.filter(({ id, field }) => field !== "undo" && !undoneIds.has(id));
  const {
    loaded = [],
    known = [],
    foreign = [],
  } = Object.groupBy(decisions, (entry) => {
    if (!photosByContent.has(entry.content)) return "foreign";
    return newEntries.has(entry) ? "loaded" : "known";
  });
  const conflicts = results.filter((result) => getFinal(result).hasConflict);
  const names = [...new Set(conflicts.map(({ photo }) => photo.name))];
  showMessage(
    `Loaded ${formatCount(loaded.length, "decision")}.`,
    known.length && `Already here: ${formatNumber(known.length)}.`,
    foreign.length && `For photos that aren't here: ${formatNumber(foreign.length)}.`,
    names.length && `In conflict: ${formatList(names)}.`,
    isCutShort && `${file.name} is cut short, but its decisions are whole.`,
  );
}
