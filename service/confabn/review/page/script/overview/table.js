/** The overview table: each directory's worst levels, counts and extent, with decisions applied. */

import {
  listAncestorPaths,
  NOT_APPLICABLE,
  sortInTreeOrder,
  survey,
  ungradedNames,
} from "sheet/data.js";
import { createElement, findElement, setChildren } from "sheet/dom.js";
import { formatLength, formatNumber, formatPercent, formatWidth } from "sheet/format.js";
import { buildFilterLink, formatLevelFilter, REVIEW_FILTER } from "sheet/list/filters.js";
import { isExcluded } from "sheet/log/final_results.js";
import { describeWorstLevel } from "sheet/overview/headlines.js";
import { computeCrackStats, computeReviewCounts, computeStats } from "sheet/stats.js";

/** @import { Model, Photo, Result } from "sheet/data.js" */
/**
 * @typedef {object} Directory
 * @property {string} path
 * @property {Directory[]} parents
 * @property {Photo[]} photos At any depth.
 * @property {Result[]} results
 * @property {number} ungradedCount
 * @property {boolean} isOpen
 * @property {HTMLElement} row
 */

const INITIAL_ROW_COUNT = 24;

/** @type {Map<string, Directory>} */
const directories = new Map();

/** A photo's ancestor directories, each created on first use. @param {string} name */
function getAncestors(name) {
  /** @type {Directory[]} */
  const ancestors = [];
  for (const path of listAncestorPaths(name)) {
    const defaults = { path, photos: [], results: [], ungradedCount: 0, isOpen: false };
    const directory = directories.get(path) ?? {
      ...defaults,
      parents: [...ancestors],
      row: createElement("tr", {}),
    };
    directories.set(path, directory);
    ancestors.push(directory);
  }
  return ancestors;
}

/** @param {number} count @param {string} href @param {string} className */
function createCountCell(count, href, className) {
  if (!count) return createElement("td", { className: `${className} none` }, "–");
  return createElement("td", { className }, createElement("a", { href }, formatNumber(count)));
}

/** Scrolls to the list of failures without changing the filters. @param {number} count */
function createUngradedCell(count) {
  const cell = createCountCell(count, "#failures", "pending");
  cell.onclick = (event) => {
    event.preventDefault();
    if (count) document.querySelector("#failures")?.scrollIntoView();
  };
  return cell;
}

/** @param {Result[]} results */
function createCrackCells(results) {
  const { widthPx, widthMm, widthClass, lengthPx, lengthMm } = computeCrackStats(results);
  const width = widthPx === null ? "too thin" : formatWidth(widthPx, widthMm);
  if (lengthPx === null)
    return [createCountCell(0, "", "measure"), createCountCell(0, "", "measure")];
  return [
    createElement(
      "td",
      { className: "measure" },
      width,
      widthClass && createElement("small", {}, ` ${widthClass}`),
    ),
    createElement("td", { className: "measure" }, formatLength(lengthPx, lengthMm)),
  ];
}

/** @param {Directory} directory @param {Model} model */
function createModelCells({ path, results }, model) {
  const modelResults = results.filter((result) => result.model === model);
  const stats = computeStats(modelResults);
  const [{ worst, badge }, { meanExtent, maxExtent }] = [describeWorstLevel(model, stats), stats];
  /** @param {string} level */
  const buildLink = (level) =>
    buildFilterLink({ folder: path, level: formatLevelFilter(model, level) });
  return [
    createElement(
      "td",
      { className: "group worst" },
      worst ? createElement("a", { href: buildLink(worst) }, badge) : badge,
    ),
    ...model.levels.map((level) =>
      createCountCell(stats.levelCounts.get(level) ?? 0, buildLink(level), "count"),
    ),
    model.hasNotApplicable &&
      createCountCell(stats.notApplicable, buildLink(NOT_APPLICABLE), "count"),
    createElement(
      "td",
      { className: "count extent" },
      meanExtent !== null && formatPercent(meanExtent),
      createElement(
        "span",
        { className: "muted" },
        maxExtent === null ? "–" : ` · ${formatPercent(maxExtent)}`,
      ),
    ),
    ...(model.hasCracks ? createCrackCells(modelResults) : []),
  ];
}

/** Renders every cell but the directory's name. @param {Directory} directory */
function renderRow(directory) {
  const { path, photos, results, row } = directory;
  const { pending, decided } = computeReviewCounts(results);
  /** @param {Record<string, string>} values */
  const buildLink = (values) => buildFilterLink({ folder: path, ...values });
  setChildren(
    row,
    row.firstChild,
    createCountCell(photos.length, buildLink({}), "count"),
    ...survey.models.flatMap((model) => createModelCells(directory, model)),
    createCountCell(pending, buildLink(REVIEW_FILTER), "group pending"),
    createCountCell(decided, buildLink({ state: "decided" }), "count"),
    createCountCell(photos.filter(isExcluded).length, buildLink({ state: "aside" }), "count"),
    ungradedNames.length > 0 && createUngradedCell(directory.ungradedCount),
  );
}

/** @param {Directory} directory @param {boolean} hasChildren */
function createNameCell(directory, hasChildren) {
  const name = directory.path.split("/").at(-1) || survey.title;
  const toggle = createElement("button", { ariaLabel: `Folders in ${name}` });
  toggle.ariaExpanded = String(directory.isOpen);
  toggle.onclick = () => {
    directory.isOpen = !directory.isOpen;
    toggle.ariaExpanded = String(directory.isOpen);
    updateCollapsedRows();
  };
  return createElement(
    "th",
    { className: "directory", scope: "row", style: `--depth: ${directory.parents.length}` },
    hasChildren && toggle,
    createElement("a", { href: buildFilterLink({ folder: directory.path }) }, name),
  );
}

function updateCollapsedRows() {
  for (const { row, parents } of directories.values()) {
    row.classList.toggle("collapsed", !parents.every((parent) => parent.isOpen));
  }
  fitTable();
}

/** The titles of a model's count columns. @param {Model} model */
function getCountTitles({ levels, hasNotApplicable }) {
  return hasNotApplicable ? [...levels, NOT_APPLICABLE] : levels;
}

function renderTableHead() {
  /** @param {string} className @param {string[]} names */
  const createCells = (className, ...names) =>
    names.map((name) => createElement("th", { className }, name));
  /** @param {string} name @param {number} extraColumnCount Beyond the first column. */
  const createGroupCells = (name, extraColumnCount) => [
    createElement(
      "th",
      { className: "group" },
      createElement("span", { className: "eyebrow" }, name),
    ),
    createElement("th", { className: "count", colSpan: extraColumnCount }),
  ];
  const hasUngraded = ungradedNames.length > 0;
  setChildren(
    findElement("#overview thead"),
    createElement(
      "tr",
      {},
      ...createCells("", ""),
      ...createCells("count", ""),
      ...survey.models.flatMap((model) => [
        ...createGroupCells(model.label, getCountTitles(model).length + 1),
        model.hasCracks && createElement("th", { className: "measure", colSpan: 2 }),
      ]),
      ...createGroupCells("Review", 2),
      hasUngraded && createElement("th", {}),
    ),
    createElement(
      "tr",
      {},
      ...createCells("directory", "Folder"),
      ...createCells("count", "Photos"),
      ...survey.models.flatMap((model) => [
        ...createCells("group worst", "Worst"),
        ...createCells("count", ...getCountTitles(model), "Extent · most"),
        ...(model.hasCracks ? createCells("measure", "Widest", "Total length") : []),
      ]),
      ...createCells("group", "To review"),
      ...createCells("count", "Decided", "Set aside"),
      hasUngraded && createElement("th", {}, "Not graded"),
    ),
  );
}

/** Tightens the table, and then hides its least important columns, until it fits. */
function fitTable() {
  const scroller = findElement("#overview .scroller");
  scroller.className = "scroller";
  for (const className of ["dense", "without-counts", "without-measures"]) {
    if (scroller.scrollWidth > scroller.clientWidth) scroller.classList.add(className);
  }
}

/** @param {Photo[]} changedPhotos */
export function renderTable(changedPhotos) {
  for (const directory of new Set(changedPhotos.flatMap(({ name }) => getAncestors(name))))
    renderRow(directory);
  const { scrollWidth, clientWidth } = findElement("#overview .scroller");
  if (scrollWidth > clientWidth) fitTable();
}

export function initTable() {
  for (const photo of survey.photos) {
    for (const directory of getAncestors(photo.name)) {
      directory.photos.push(photo);
      directory.results.push(...photo.results);
    }
  }
  for (const name of ungradedNames) {
    for (const directory of getAncestors(name)) directory.ungradedCount++;
  }

  const tree = sortInTreeOrder([...directories.keys()]).flatMap(
    (path) => directories.get(path) ?? [],
  );
  const depths = tree.map(({ parents }) => parents.length).sort((first, second) => first - second);
  const firstCollapsedDepth = Math.max(2, depths[INITIAL_ROW_COUNT] ?? Infinity);
  for (const [index, directory] of tree.entries()) {
    directory.isOpen = directory.parents.length + 1 < firstCollapsedDepth;
    directory.row.append(createNameCell(directory, tree[index + 1]?.parents.includes(directory)));
  }
  renderTableHead();
  tree.forEach(renderRow);
  setChildren(findElement("#overview tbody"), ...tree.map(({ row }) => row));
  updateCollapsedRows();
  addEventListener("resize", fitTable);
}
