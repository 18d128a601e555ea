/** The page's entry point. */

import { initExport } from "sheet/export/menu.js";
import { initControls } from "sheet/list/controls.js";
import { initFilters } from "sheet/list/filters.js";
import { initList } from "sheet/list/list.js";
import { initNavigation, preserveListPosition, showFromTop } from "sheet/list/navigation.js";
import { initPrinting } from "sheet/list/printing.js";
import { addSelectionListener } from "sheet/list/selection.js";
import { addChangeListener } from "sheet/log/entries.js";
import { initStorage } from "sheet/log/storage.js";
import { initHeader, renderHeader } from "sheet/overview/header.js";
import { renderHeadlines } from "sheet/overview/headlines.js";
import { initTable, renderTable } from "sheet/overview/table.js";
import { renderSelection, renderStatus } from "sheet/status.js";

initStorage();
initHeader();
renderHeadlines();
initTable();
initFilters(() => {
  showFromTop();
  renderStatus();
});
initList();
addSelectionListener(renderSelection);
initNavigation();
initControls();
initExport();
initPrinting();
addChangeListener((photos) => {
  preserveListPosition(() => {
    renderHeader();
    renderHeadlines();
    renderTable(photos);
  });
  renderStatus();
});
renderStatus();
performance.mark("shown");
