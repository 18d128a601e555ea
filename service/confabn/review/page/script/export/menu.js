/** The Export menu, and the buttons that save and load a copy. */

import { survey } from "sheet/data.js";
import { createElement, findElement, ignoreDoubleClick, setChildren } from "sheet/dom.js";
import { exportGeoJson } from "sheet/export/geojson.js";
import { loadDecisions, saveCopy } from "sheet/export/saved_copy.js";
import { exportSummary } from "sheet/export/summary.js";
import { exportCoco, exportTrainingCsv } from "sheet/export/training.js";

const menu = findElement("#export-menu");

/** @param {string} value @param {string} label @param {string} format @param {() => void} action */
function createMenuItem(value, label, format, action) {
  const onclick = () => {
    menu.hidePopover();
    action();
  };
  return createElement(
    "button",
    { value, onclick },
    label,
    createElement("span", { className: "muted" }, format),
  );
}

export function initExport() {
  findElement("#save-copy").onclick = ignoreDoubleClick(saveCopy);
  const fileInput = findElement("#load-file", HTMLInputElement);
  findElement("#load").onclick = () => fileInput.click();
  fileInput.onchange = async () => {
    for (const file of fileInput.files ?? []) await loadDecisions(file);
    fileInput.value = ""; // Otherwise choosing the same file again would go unnoticed.
  };
  setChildren(
    menu,
    createElement("p", { className: "eyebrow" }, "The final survey"),
    createMenuItem("summary", "Summary by folder", "CSV", exportSummary),
    createMenuItem("geojson", "Levels, notes and findings", "GeoJSON", exportGeoJson),
    createElement("p", { className: "eyebrow" }, "Decided photos, for training"),
    ...survey.models.flatMap((model) => [
      createMenuItem(`coco-${model.label}`, `${model.label}: levels and boxes`, "COCO", () =>
        exportCoco(model),
      ),
      createMenuItem(`csv-${model.label}`, `${model.label}: levels`, "CSV", () =>
        exportTrainingCsv(model),
      ),
    ]),
  );
}
