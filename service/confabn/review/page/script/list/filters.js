/** The filters, stored in the URL fragment so that they survive a reload and can be linked. */

import {
  listAncestorPaths,
  NOT_APPLICABLE,
  sortInTreeOrder,
  survey,
  ungradedNames,
} from "sheet/data.js";
import { createElement, findElement } from "sheet/dom.js";
import { getFinal, getNotes, isCorrected, isExcluded } from "sheet/log/final_results.js";

/** @import { Model, Result } from "sheet/data.js" */

const form = findElement("#filters", HTMLFormElement);
export const searchInput = findElement("[name=text]", HTMLInputElement);
const reviewCheckbox = findElement("[name=review]", HTMLInputElement);
const selects = [...form.querySelectorAll("select")];
const [directorySelect, levelSelect, stateSelect] = selects;

/** @type {Record<string, (result: Result) => boolean>} */
const STATE_PREDICATES = {
  "": () => true,
  undecided: (result) => !getFinal(result).isDecided,
  decided: (result) => getFinal(result).isDecided,
  conflict: (result) => getFinal(result).hasConflict,
  corrected: isCorrected,
  aside: ({ photo }) => isExcluded(photo),
  noted: ({ photo }) => getNotes(photo).length > 0,
};

/** @param {string} text */
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

/** Two models may have a level of the same name. @param {Model} model @param {string} name */
export function formatLevelFilter(model, name) {
  return survey.models.length > 1 ? `${model.label}: ${name}` : name;
}

/** The level filter's value that matches `result`. @param {Result} result */
function getResultFilterValue(result) {
  const { level, isExcluded } = getFinal(result);
  return formatLevelFilter(result.model, isExcluded ? "" : (level ?? NOT_APPLICABLE));
}

/** @param {Result} result */
function getSearchText({ photo }) {
  return normalizeText([photo.name, ...getNotes(photo).map(({ value }) => value)].join("\n"));
}

/** @param {Record<string, string>} values Values by form field name. */
export function buildFilterLink(values) {
  return `#show&${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
}

export const REVIEW_FILTER = { review: "on", state: "undecided" };

/** Returns a predicate for the filters' current values. */
export function createFilterPredicate() {
  const text = normalizeText(searchInput.value.trim());
  const [path, levelValue, isInState] = [
    directorySelect.value,
    levelSelect.value,
    STATE_PREDICATES[stateSelect.value],
  ];
  const isReviewOnly = reviewCheckbox.checked;
  return (/** @type {Result} */ result) =>
    (!path || result.photo.name.startsWith(`${path}/`)) &&
    (levelValue ? levelValue === getResultFilterValue(result) : !getFinal(result).isOptional) &&
    (!isReviewOnly || getFinal(result).requiresReview) &&
    isInState(result) &&
    (!text || getSearchText(result).includes(text));
}

export const isUndecidedFilterActive = () => stateSelect.value === "undecided";

/** A description of the active filters, or "" if there are none. */
export function describeFilters() {
  const parts = [
    directorySelect.value && `folder ${directorySelect.value}`,
    levelSelect.value && `level ${levelSelect.value}`,
    reviewCheckbox.checked && "needs review",
    stateSelect.value && stateSelect.selectedOptions[0].text.toLowerCase(),
    searchInput.value.trim() && `containing “${searchInput.value.trim()}”`,
  ];
  return parts.filter(Boolean).join(", ");
}

function readUrlFragment() {
  const values = new URLSearchParams(location.hash.slice(1));
  searchInput.value = values.get("text") ?? "";
  reviewCheckbox.checked = values.has("review");
  for (const select of selects) {
    select.value = values.get(select.name) ?? "";
    if (select.selectedIndex < 0) select.value = ""; // The URL may be from another survey.
  }
}

function serializeForm() {
  const values = Object.fromEntries(
    [searchInput, ...selects].map(({ name, value }) => [name, value]),
  );
  return buildFilterLink({ ...values, review: reviewCheckbox.checked ? "on" : "" });
}

/** @param {() => void} showList Called after each change of filters. */
export function initFilters(showList) {
  const names = [...survey.photos.map(({ name }) => name), ...ungradedNames];
  const paths = sortInTreeOrder([...new Set(names.flatMap(listAncestorPaths))]);
  directorySelect.append(
    ...paths.filter(Boolean).map((value) => createElement("option", { value }, value)),
  );
  directorySelect.hidden = paths.length === 1;
  for (const model of survey.models) {
    const values = model.levels.toReversed().map((name) => formatLevelFilter(model, name));
    if (model.hasNotApplicable) values.push(formatLevelFilter(model, NOT_APPLICABLE));
    levelSelect.append(...values.map((value) => createElement("option", { value }, value)));
  }

  const clearButton = findElement("#clear-filters");
  const applyFilters = () => {
    clearButton.hidden = !describeFilters();
    showList();
  };
  const handleFormChange = () => {
    history.replaceState(null, "", serializeForm());
    applyFilters();
  };
  form.addEventListener("input", ({ target }) => target === searchInput && handleFormChange());
  form.addEventListener("change", ({ target }) => target !== searchInput && handleFormChange());
  form.addEventListener("submit", (event) => event.preventDefault());
  clearButton.addEventListener("click", () => {
    form.reset();
    handleFormChange();
  });
  addEventListener("hashchange", () => {
    readUrlFragment();
    applyFilters();
    if (!location.hash) scrollTo(0, 0); // The Back button returned to the overview.
  });
  // A link to the active filters fires no hashchange, but must still scroll to the list.
  addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a")?.href === location.href) applyFilters();
  });
  readUrlFragment();
  clearButton.hidden = !describeFilters();
}
