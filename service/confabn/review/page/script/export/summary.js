/** The summary by directory, with the rows and columns of `confabn.review.summary`. */

import { listAncestorPaths, NOT_APPLICABLE, results, survey } from "sheet/data.js";
import { showMessage } from "sheet/dom.js";
import { downloadCsv, escapeCell } from "sheet/export/files.js";
import { getFinal } from "sheet/log/final_results.js";
import { joinDisplayPath } from "sheet/source_directory.js";
import { computeCrackStats, computeReviewCounts, computeStats } from "sheet/stats.js";

/** @import { Frame, Result } from "sheet/data.js" */
/** @typedef {{results: Result[], failedCount: number, missingCount: number, frame?: Frame}} Row */

/** Ties round up. @param {number | null | undefined} value @param {number} digits */
function formatDecimal(value, digits) {
  if (value === null || value === undefined) return "";
  return (Math.floor(value * 10 ** digits + 0.5) / 10 ** digits).toFixed(digits);
}

/** Compares on a scale that has every scale's worst level, or else by relative severity. */
function findWorstLevel(/** @type {Result[]} */ modelResults) {
  const ranking = [...Map.groupBy(modelResults, ({ model }) => model.levels)]
    .map(([scale, group]) => {
      const levels = new Set(group.map((result) => getFinal(result).level));
      const severity = scale.findLastIndex((level) => levels.has(level));
      return { scale, severity, fraction: severity / (scale.length - 1) };
    })
    .filter(({ severity }) => severity >= 0)
    .sort((first, second) => second.fraction - first.fraction || second.severity - first.severity);
  const candidates = ranking.map(({ scale, severity }) => scale[severity]);
  const common = ranking.find(({ scale }) => candidates.every((level) => scale.includes(level)));
  return common?.scale.findLast((level) => candidates.includes(level)) ?? candidates.at(0);
}

/** By path. A video's defects have rows of their own, beneath the video's. */
function groupByDirectory() {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  /** @param {string} path */
  const getRow = (path) => {
    const row = rows.get(path) ?? { results: [], failedCount: 0, missingCount: 0 };
    rows.set(path, row);
    return row;
  };
  for (const result of results) {
    const { name, frame } = result.photo;
    for (const path of listAncestorPaths(name)) getRow(path).results.push(result);
    if (frame) Object.assign(getRow(name), { results: [result], frame });
  }
  for (const path of survey.failures.flatMap(({ name }) => listAncestorPaths(name)))
    getRow(path).failedCount++;
  for (const path of survey.missing.flatMap(listAncestorPaths)) getRow(path).missingCount++;
  /** @param {string} path */
  const getSortKey = (path) => path.replaceAll("/", "\0");
  return [...rows].sort(([first], [second]) => (getSortKey(first) < getSortKey(second) ? -1 : 1));
}

/** @param {string} path @param {Row} row @param {string} modelName */
function formatRow(path, { results: rowResults, failedCount, missingCount, frame }, modelName) {
  const modelResults = rowResults.filter(({ model }) => model.name === modelName);
  const stats = computeStats(modelResults);
  const [review, cracks] = [computeReviewCounts(modelResults), computeCrackStats(modelResults)];
  const levelCounts = [...new Set(survey.models.flatMap(({ levels }) => levels))].map((level) => {
    const hasLevel = survey.models.some(
      ({ name, levels }) => name === modelName && levels.includes(level),
    );
    return [`n_${level}`, hasLevel ? (stats.levelCounts.get(level) ?? 0) : ""];
  });
  return {
    folder: escapeCell(joinDisplayPath(path), "./"),
    model: escapeCell(modelName),
    level: escapeCell(findWorstLevel(modelResults) ?? (stats.notApplicable ? NOT_APPLICABLE : "")),
    photos: modelResults.length + failedCount + missingCount,
    graded: modelResults.length,
    failed: failedCount,
    needs_review: stats.flagged,
    ...Object.fromEntries(levelCounts),
    mean_extent: formatDecimal(stats.meanExtent, 4),
    max_extent: formatDecimal(stats.maxExtent, 4),
    not_applicable: stats.notApplicable,
    set_aside: stats.excluded,
    to_review: review.pending,
    decided: review.decided,
    conflicts: review.conflicts,
    defects: stats.defects,
    max_width_px: formatDecimal(cracks.widthPx, 1),
    max_width_mm: formatDecimal(cracks.widthMm, 2),
    width_class: cracks.widthClass,
    total_length_px: formatDecimal(cracks.lengthPx, 0),
    total_length_mm: formatDecimal(cracks.lengthMm, 0),
    too_thin: cracks.tooThinCount,
    defect_id: frame?.defectId ?? "",
    frame_index: frame?.index ?? "",
    frame_time: formatDecimal(frame?.time, 3),
  };
}

export function exportSummary() {
  const modelNames = [...new Set(survey.models.map(({ name }) => name))];
  const records = groupByDirectory().flatMap(([path, row]) =>
    (row.frame ? [row.results[0].model.name] : modelNames).map((name) =>
      formatRow(path, row, name),
    ),
  );
  const name = `${survey.title}-summary.csv`;
  downloadCsv(name, [Object.keys(records[0]), ...records.map(Object.values)]);
  showMessage(`Saving ${name}, with the final levels by folder.`);
}
