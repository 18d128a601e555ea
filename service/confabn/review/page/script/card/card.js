/** A photo's card: its figure, each model's result, and its notes. */

import { createFigure } from "sheet/card/figure.js";
import { createRemarks } from "sheet/card/remarks.js";
import { createResultSection } from "sheet/card/result_section.js";
import { createElement, setChildren } from "sheet/dom.js";
import { formatCount, formatVideoTime } from "sheet/format.js";
import { selectedResult } from "sheet/list/selection.js";
import { isExcluded } from "sheet/log/final_results.js";
import { createSourceLink } from "sheet/source_directory.js";

/** @import { Evidence, Photo, Result } from "sheet/data.js" */

/** @param {Photo} photo */
export function createHeading({ name }) {
  const basenameOffset = name.lastIndexOf("/") + 1;
  return createElement(
    "h2",
    {},
    createElement("span", { className: "muted" }, name.slice(0, basenameOffset)),
    name.slice(basenameOffset),
  );
}

/** @param {Photo} photo */
function createMetadata(photo) {
  const { capturedAt, position, frame } = photo;
  const texts = [
    capturedAt && `${capturedAt.slice(0, 16).replace("T", " ")} ${capturedAt.slice(19)}`.trim(),
    frame &&
      `Frame ${frame.index}${frame.time === null ? "" : ` at ${formatVideoTime(frame.time)}`}`,
    frame &&
      frame.defectId !== null &&
      `The best of ${formatCount(frame.keyframeCount, "keyframe")}`,
    position?.map((degrees) => degrees.toFixed(5)).join(", "),
  ];
  const spans = texts.map((text) => text && createElement("span", {}, text));
  return createElement("p", { className: "metadata" }, ...spans, createSourceLink(photo));
}

/** @param {HTMLElement} article @param {Photo} photo @param {Evidence | null} evidence */
export function createCard(article, photo, evidence) {
  const figure = evidence && createFigure(photo, evidence);
  const sections = photo.results.map(createResultSection);
  const remarks = createRemarks(photo);
  const panel = createElement(
    "div",
    { className: "panel" },
    createElement("div", {}, createHeading(photo), createMetadata(photo)),
    ...sections.map(({ element }) => element),
    ...remarks.elements,
  );
  const missingText = "This image is missing, as the file was cut short.";
  setChildren(
    article,
    figure?.element ?? createElement("p", { className: "missing" }, missingText),
    panel,
  );

  function renderSelection() {
    figure?.render();
    for (const [index, { element }] of sections.entries())
      element.classList.toggle("current", photo.results[index] === selectedResult);
  }

  function render() {
    for (const part of [...sections, remarks]) part.render();
    article.classList.toggle("excluded", isExcluded(photo));
    renderSelection();
  }

  /**
   * The vertical range of a result's level and buttons. `coveredHeight` is the height of the
   * photo, where that sticks to the top of the viewport.
   * @param {Result} result
   */
  function measureResult(result) {
    const { lead, buttonRow } = sections[photo.results.indexOf(result)];
    const viewer = figure?.viewer;
    return {
      top: lead.getBoundingClientRect().top,
      bottom: buttonRow.getBoundingClientRect().bottom,
      coveredHeight:
        viewer && getComputedStyle(viewer).position === "sticky" ? viewer.offsetHeight : 0,
    };
  }

  render();
  return { figure, noteInput: remarks.noteInput, render, renderSelection, measureResult };
}
