/** Writes CSV text, and hands files to the browser's downloads. */

import { createElement } from "sheet/dom.js";

/** @param {string} name @param {string} type @param {BlobPart[]} parts */
export function downloadFile(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 600_000);
}

/** Prefixes text that would start a formula. With "./", a relative path stays valid. */
export function escapeCell(/** @type {string} */ text, prefix = "'") {
  return text.replace(/^(?= *[=+\-@\t\r\n＝＋－＠])/, prefix);
}

/** With a byte-order mark, for Excel. @param {string} name @param {(string | number)[][]} rows */
export function downloadCsv(name, rows) {
  /** @param {string | number} cell */
  const quote = (cell) =>
    /[",\r\n]/.test(`${cell}`) ? `"${`${cell}`.replaceAll('"', '""')}"` : cell;
  downloadFile(name, "text/csv", [
    "\ufeff",
    ...rows.map((row) => `${row.map(quote).join(",")}\r\n`),
  ]);
}
