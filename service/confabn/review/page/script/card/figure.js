/** A photo that can be zoomed, with its findings, and the tools that correct them. */

import {
  correctFinding,
  createFindingControls,
  createViewButton,
  labelViewButton,
} from "sheet/card/finding_tools.js";
import { attachGestures } from "sheet/card/gestures.js";
import { createMarkElements } from "sheet/card/marks.js";
import * as geometry from "sheet/card/view_geometry.js";
import { createElement, setChildren } from "sheet/dom.js";
import { getActiveResult, selectResult } from "sheet/list/selection.js";
import { addFinding } from "sheet/log/actions.js";
import { getFinal, isDismissed } from "sheet/log/final_results.js";
import { loadOriginal } from "sheet/source_directory.js";

/** @import { Mark } from "sheet/card/marks.js" */
/** @import { Box, Evidence, Photo } from "sheet/data.js" */
/** @typedef {ReturnType<typeof createFigure>} Figure */

const { FULL_VIEW, getPositionStyle } = geometry;
const MAX_PRINTED_VIEWS = 4;
/** Until a viewport has been measured, as for printing. */
const NOMINAL_SIZE = 420;

/** The model's findings, then the added ones. @param {Photo} photo @param {Evidence} evidence */
function listMarks(photo, evidence) {
  const modelMarks = photo.results.flatMap((result, index) =>
    result.findings.map((finding, rank) => ({
      ...evidence.results[index].findings[rank],
      finding,
      isPrinted: rank * photo.results.length < MAX_PRINTED_VIEWS && !isDismissed(finding),
    })),
  );
  const addedMarks = photo.results
    .flatMap((result) => getFinal(result).addedFindings)
    .map((finding) => {
      const view = geometry.computeCloseView(finding.region, photo);
      return { view, image: "", centerlines: [], finding, isPrinted: true };
    });
  return [...modelMarks, ...addedMarks].map((mark, index) => ({ ...mark, number: index + 1 }));
}

/** The crops, which are sharper than the thumbnail, and the original if it is found. */
async function addDetailImages(
  /** @type {Photo} */ photo,
  /** @type {Mark[]} */ marks,
  /** @type {HTMLElement} */ layer,
) {
  const crops = marks
    .filter(({ image }) => image)
    .sort((first, second) => second.view[2] - first.view[2]);
  for (const { image, view } of crops)
    layer.append(
      createElement("img", { src: image, alt: "", style: getPositionStyle(view, FULL_VIEW) }),
    );
  const original = await loadOriginal(photo);
  if (!original) return;
  original.className = "original";
  original.style.cssText = getPositionStyle([0, 0, ...photo.size], photo.bounds);
  layer.append(original);
}

/** @param {Photo} photo @param {Evidence} evidence */
export function createFigure(photo, evidence) {
  let view = FULL_VIEW;
  /** The `field` of the finding whose close view is open. */
  let activeField = "";
  let isDrawing = false;
  /** @type {Mark[]} */
  let marks = [];
  let hasDetailImages = false;
  let viewportWidth = NOMINAL_SIZE * Math.min(1, geometry.getAspect(view, photo));
  /** @type {Map<string, HTMLElement>} */
  const viewButtons = new Map();

  const [detailLayer, markLayer, draft, stage, caption, strip] = [
    "detail",
    "marks",
    "draft",
    "stage",
    "caption",
    "views",
  ].map((className) => createElement("div", { className }));
  const heatMap = createElement("img", { className: "heat", alt: "" });
  const thumbnail = createElement("img", { src: evidence.image, alt: "The photo" });
  const canvas = createElement("div", { className: "canvas" }, thumbnail, detailLayer, heatMap);
  const viewport = createElement("div", { className: "viewport" }, canvas, markLayer, draft);
  const drawButton = createElement(
    "button",
    {
      className: "draw",
      title: "Draw a box around a missed finding",
      onclick: () => toggleDrawing(),
    },
    createElement("kbd", {}, "B"),
    " Add",
  );
  const [zoomOutButton, zoomInButton] = [
    createElement("button", { ariaLabel: "Zoom out", onclick: () => stepZoom(-1) }, "−"),
    createElement("button", { ariaLabel: "Zoom in", onclick: () => stepZoom(1) }, "+"),
  ];
  const tools = createElement(
    "div",
    { className: "tools" },
    caption,
    drawButton,
    zoomOutButton,
    zoomInButton,
  );
  const viewer = createElement("div", { className: "viewer" }, stage, tools);
  stage.append(viewport);

  const getActiveMark = () => marks.find(({ finding }) => finding.field === activeField);
  const isZoomed = () => view[2] < 1 || view[3] < 1;

  function renderView() {
    const aspect = geometry.getAspect(view, photo);
    viewport.style.setProperty("--aspect", String(aspect));
    viewport.classList.toggle("zoomed", isZoomed());
    canvas.style.cssText = getPositionStyle(FULL_VIEW, view);
    zoomOutButton.disabled = !isZoomed();
    if (isZoomed() && !hasDetailImages) addDetailImages(photo, marks, detailLayer);
    hasDetailImages ||= isZoomed();
    const shownMarks = marks.filter(({ finding }) =>
      activeField ? finding.field === activeField : !isDismissed(finding),
    );
    const [size, activeResult] = [[viewportWidth, viewportWidth / aspect], getActiveResult(photo)];
    const onSelect = (/** @type {Mark} */ mark) =>
      showMark(mark === getActiveMark() ? undefined : mark);
    setChildren(
      markLayer,
      ...createMarkElements(shownMarks, { photo, view, size, activeResult, onSelect }),
    );
  }

  function renderStrip() {
    const buttons = (marks.length ? [undefined, ...marks] : []).map((mark) => {
      const field = mark?.finding.field ?? "";
      const key = mark?.finding.isAdded ? field : `${mark?.number}`;
      const button = viewButtons.get(key) ?? createViewButton(photo, evidence, mark);
      viewButtons.set(key, button);
      button.onclick = () => showMark(mark);
      button.ariaCurrent = String(field === activeField);
      if (mark) labelViewButton(button, mark);
      return button;
    });
    // Replacing the children would reset the strip's focus and scroll position.
    if (buttons.length !== strip.children.length || buttons.some((button) => !button.parentNode))
      setChildren(strip, ...buttons);
  }

  function render() {
    marks = listMarks(photo, evidence);
    const activeResult = getActiveResult(photo);
    // A close view never stays open over another result's keys.
    if (activeField && getActiveMark()?.finding.result !== activeResult)
      [activeField, view] = ["", FULL_VIEW];
    const { heat } = evidence.results[photo.results.indexOf(activeResult)];
    if (heatMap.src !== heat) heatMap.src = heat;
    viewport.classList.toggle("drawing", isDrawing);
    drawButton.ariaPressed = String(isDrawing);
    const activeMark = getActiveMark();
    const prompt = createElement(
      "span",
      {},
      `Drag a box around the missed ${activeResult.model.label}.`,
    );
    setChildren(
      caption,
      ...(isDrawing ? [prompt] : activeMark ? createFindingControls(activeMark) : []),
    );
    renderView();
    renderStrip();
  }

  /** Opens a finding's close view, and selects its result. @param {Mark} [mark] */
  function showMark(mark) {
    if (mark) selectResult(mark.finding.result);
    [activeField, view, isDrawing] = [mark?.finding.field ?? "", mark?.view ?? FULL_VIEW, false];
    render();
    const button = strip.children[mark?.number ?? 0];
    if (button instanceof HTMLElement) strip.scrollLeft = button.offsetLeft - strip.clientWidth / 2;
  }

  /** @param {Box} newView */
  function setView(newView) {
    selectResult(getActiveResult(photo));
    view = newView;
    if (activeField && !isZoomed()) showMark();
    else renderView();
  }

  /** @param {number} factor @param {number[]} anchor */
  function zoom(factor, anchor) {
    setView(geometry.zoomView(view, photo, stage.clientWidth / stage.clientHeight, factor, anchor));
  }

  /** @param {1 | -1} direction */
  function stepZoom(direction) {
    zoom(2 ** direction, [0.5, 0.5]);
  }

  function toggleDrawing() {
    isDrawing = !isDrawing;
    render();
  }

  /** @param {Box | null} box In fractions of the view. @param {boolean} isFinished */
  function draw(box, isFinished) {
    draft.style.cssText =
      box && !isFinished ? `display: block; ${getPositionStyle(box, FULL_VIEW)}` : "";
    if (!box || !isFinished) return;
    const [x, y, width, height] = geometry.denormalizeBox(
      geometry.denormalizeBox(box, view),
      photo.bounds,
    );
    const [left, top, right, bottom] = [x, y, x + width, y + height].map(Math.round);
    if (right === left || bottom === top) return;
    selectResult(getActiveResult(photo));
    activeField = addFinding(getActiveResult(photo), [left, top, right - left, bottom - top]);
    toggleDrawing();
  }

  attachGestures(viewport, {
    isDrawing: () => isDrawing,
    zoom,
    draw,
    pan: (deltaX, deltaY) =>
      setView(
        geometry.clampView([
          view[0] - deltaX * view[2],
          view[1] - deltaY * view[3],
          view[2],
          view[3],
        ]),
      ),
  });
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width) return;
    viewportWidth = contentRect.width;
    renderView();
  }).observe(viewport);

  return {
    element: createElement("figure", {}, viewer, strip),
    viewer,
    render,
    stepZoom,
    toggleDrawing,
    showWhole: () => showMark(),
    /** @param {1 | -1} direction The whole photo comes between the last finding and the first. */
    stepFinding(direction) {
      const number =
        ((getActiveMark()?.number ?? 0) + direction + marks.length + 1) % (marks.length + 1);
      showMark(marks[number - 1]);
    },
    toggleActiveFinding() {
      const finding = getActiveMark()?.finding;
      if (finding) correctFinding(finding);
    },
  };
}
