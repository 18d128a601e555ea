/** Counts results, for the overview, the footer and the summary. See `directory_stats.py`. */

import { getFinal } from "sheet/log/final_results.js";

/** @import { Result } from "sheet/data.js" */
/** @typedef {ReturnType<typeof computeStats>} Stats */

const WIDTH_CLASSES = ["hairline", "moderate", "wide"];

/** Null is no value. @param {number | null} total @param {number | null} value */
const addOptional = (total, value) => (value === null ? total : (total ?? 0) + value);

/** @param {number | null} maximum @param {number | null} value */
const maxOptional = (maximum, value) => (value === null ? maximum : Math.max(maximum ?? 0, value));

/** At the mildest level, findings are only suspected. @param {Result} result */
function listCountedFindings(result) {
  const { level, findings } = getFinal(result);
  return level === result.model.levels[0] ? [] : findings;
}

/** @param {Result[]} results */
export function computeReviewCounts(results) {
  const counts = { total: 0, pending: 0, decided: 0, conflicts: 0 };
  for (const result of results) {
    const { isOptional, isPending, isDecided, hasConflict } = getFinal(result);
    counts.total += Number(!isOptional);
    counts.pending += Number(isPending);
    counts.decided += Number(isDecided);
    counts.conflicts += Number(hasConflict);
  }
  return counts;
}

/** @param {Result[]} results */
export function computeCrackStats(results) {
  /** @type {Record<"widthPx" | "widthMm" | "lengthPx" | "lengthMm", number | null>} */
  const measures = { widthPx: null, widthMm: null, lengthPx: null, lengthMm: null };
  let [classIndex, tooThinCount] = [-1, 0];
  for (const result of results) {
    for (const { crack } of listCountedFindings(result)) {
      if (!crack) continue;
      measures.widthPx = maxOptional(measures.widthPx, crack.width_px);
      measures.widthMm = maxOptional(measures.widthMm, crack.width_mm);
      measures.lengthPx = addOptional(measures.lengthPx, crack.length_px);
      measures.lengthMm = addOptional(measures.lengthMm, crack.length_mm);
      classIndex = Math.max(classIndex, WIDTH_CLASSES.indexOf(crack.width_class ?? ""));
      tooThinCount += Number(crack.too_thin);
    }
  }
  return { ...measures, widthClass: WIDTH_CLASSES[classIndex] ?? "", tooThinCount };
}

/** @param {Result[]} results Those of one model. */
export function computeStats(results) {
  /** @type {Map<string, number>} */
  const levelCounts = new Map();
  /** @type {Set<string | null>} */
  const confirmedLevels = new Set();
  const counts = { notApplicable: 0, excluded: 0, flagged: 0, defects: 0 };
  /** @type {number | null} */
  let maxExtent = null;
  let [extentSum, extentCount] = [0, 0];
  for (const result of results) {
    const { level, selectedLevel, isExcluded, isDecided, extent } = getFinal(result);
    const findings = listCountedFindings(result);
    if (level !== null) levelCounts.set(level, (levelCounts.get(level) ?? 0) + 1);
    else counts[isExcluded ? "excluded" : "notApplicable"]++;
    if (isDecided) confirmedLevels.add(selectedLevel);
    counts.flagged += Number(result.isFlagged && !isDecided);
    // One defect of a video may be several findings in its frame.
    const isTracked = (result.photo.frame?.defectId ?? null) !== null;
    const trackedCount = isTracked ? findings.filter(({ isAdded }) => !isAdded).length : 0;
    counts.defects += findings.length - Math.max(0, trackedCount - 1);
    maxExtent = maxOptional(maxExtent, extent);
    extentSum += extent ?? 0;
    extentCount += Number(extent !== null);
  }
  const meanExtent = extentCount ? extentSum / extentCount : null;
  return { ...counts, levelCounts, confirmedLevels, meanExtent, maxExtent };
}
