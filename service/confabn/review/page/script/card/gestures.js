/** Pointer input on a photo: drag to pan or draw, and pinch, Ctrl+wheel or double click to zoom. */

import { clamp } from "sheet/card/view_geometry.js";

/** @import { Box } from "sheet/data.js" */
/**
 * Positions and distances are in fractions of the element.
 * @typedef {object} GestureHandlers
 * @property {() => boolean} isDrawing
 * @property {(factor: number, anchor: number[]) => void} zoom
 * @property {(deltaX: number, deltaY: number) => void} pan
 * @property {(box: Box | null, isFinished: boolean) => void} draw `box` is null if cancelled.
 */

const DRAG_THRESHOLD_PIXELS = 4;

/** @param {MouseEvent} first @param {MouseEvent} second */
const measureDistance = (first, second) =>
  Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);

/** @param {HTMLElement} element @param {GestureHandlers} handlers */
export function attachGestures(element, { isDrawing, zoom, pan, draw }) {
  /** @type {Map<number, {start: PointerEvent, last: PointerEvent}>} */
  const pointers = new Map();

  /** The mean position of `events`. @param {MouseEvent[]} events */
  function locate(...events) {
    const { left, top, width, height } = element.getBoundingClientRect();
    const x = events.reduce((sum, { clientX }) => sum + clientX, 0) / events.length;
    const y = events.reduce((sum, { clientY }) => sum + clientY, 0) / events.length;
    return [(x - left) / width, (y - top) / height];
  }

  /** @param {MouseEvent} start @param {MouseEvent} end @returns {Box} */
  function computeBox(start, end) {
    const [x1, y1, x2, y2] = [...locate(start), ...locate(end)].map((value) => clamp(value, 0, 1));
    return [Math.min(x1, x2), Math.min(y1, y2), Math.abs(x2 - x1), Math.abs(y2 - y1)];
  }

  element.onpointerdown = (event) => {
    if (event.isPrimary) pointers.clear();
    if (event.button === 0) pointers.set(event.pointerId, { start: event, last: event });
  };
  element.onpointermove = (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer || !event.buttons) return;
    if (
      pointer.last === pointer.start &&
      measureDistance(event, pointer.start) < DRAG_THRESHOLD_PIXELS
    )
      return;
    // Captured only now, so that a click still reaches an outline, and a drag doesn't.
    element.setPointerCapture(event.pointerId);
    const other = [...pointers.values()].find((candidate) => candidate !== pointer)?.last;
    if (other) {
      zoom(
        measureDistance(event, other) / measureDistance(pointer.last, other) || 1,
        locate(event, other),
      );
    } else if (isDrawing()) {
      draw(computeBox(pointer.start, event), false);
    } else {
      const [[x, y], [lastX, lastY]] = [locate(event), locate(pointer.last)];
      pan(x - lastX, y - lastY);
    }
    pointer.last = event;
  };
  element.onpointerup = element.onpointercancel = (event) => {
    const pointer = pointers.get(event.pointerId);
    const isComplete =
      event.type === "pointerup" && pointers.size === 1 && pointer?.last !== pointer?.start;
    if (pointer && isDrawing()) draw(isComplete ? computeBox(pointer.start, event) : null, true);
    pointers.clear();
  };
  element.ondblclick = (event) => {
    if (event.target instanceof HTMLImageElement) zoom(3, locate(event));
  };
  element.ondragstart = (event) => event.preventDefault();
  element.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A trackpad's pinch also sets `ctrlKey`.
      event.preventDefault();
      zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), locate(event));
    },
    { passive: false },
  );
}
