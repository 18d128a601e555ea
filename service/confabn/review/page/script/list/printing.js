/** Prepares the page for printing: the overview, then every photo that matches the filters. */

import { documentParsed, survey } from "sheet/data.js";
import { findElement } from "sheet/dom.js";
import { formatCount, formatNumber } from "sheet/format.js";
import { describeFilters } from "sheet/list/filters.js";
import { buildCard, buildNearbyCards, cards, listed, updateMatches } from "sheet/list/list.js";
import { isCardVisible, scrollToResult } from "sheet/list/navigation.js";
import { resetSelection, selectedResult } from "sheet/list/selection.js";
import { renderStatus } from "sheet/status.js";

const screenTitle = document.title;
let wasInList = false;

function preparePrint() {
  if (!listed.isPrinting) wasInList = isCardVisible();
  listed.isPrinting = true;
  updateMatches(); // Decisions may have changed which photos match the filters.
  if (!selectedResult || !listed.photos.includes(selectedResult.photo))
    resetSelection(listed.results);
  renderStatus();
  for (const card of cards.values()) card.figure?.showWhole();
  listed.photos.forEach(buildCard);
  const [filters, totalText] = [describeFilters(), formatCount(survey.photos.length, "photo")];
  const scopeText = filters
    ? `${formatNumber(listed.photos.length)} of ${totalText}: ${filters}`
    : `All ${totalText}`;
  findElement("#printed-filter").textContent = scopeText;
  // Firefox prints the page's title and numbers in the margins. Others take them from print.css.
  document.title = `${screenTitle} · ${scopeText}`;
  document.documentElement.style.setProperty("--printed-title", `"${CSS.escape(document.title)}"`);
}

function restoreScreen() {
  listed.isPrinting = false;
  if (wasInList && selectedResult) scrollToResult(selectedResult);
  else buildNearbyCards();
}

export function initPrinting() {
  let restoreTimer = 0;
  addEventListener("beforeprint", () => {
    clearTimeout(restoreTimer); // A print preview prints again for each change of settings.
    preparePrint();
  });
  addEventListener("afterprint", () => {
    document.title = screenTitle;
    restoreTimer = setTimeout(restoreScreen);
  });
  findElement("#print").onclick = () => documentParsed.then(() => print());
}
