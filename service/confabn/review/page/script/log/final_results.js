/** Each result with the decisions applied. `confabn.review.final_results` has the same rules. */

import { getHeads } from "sheet/log/entries.js";

/** @import { Box, Finding, Photo, Result } from "sheet/data.js" */
/** @import { Entry, Heads } from "sheet/log/entries.js" */
/**
 * @typedef {object} FinalResult
 * @property {string | null} level Null if excluded, or not applicable with no level set.
 * @property {string | null} selectedLevel The worst of the engineers' levels. Null if excluded.
 * @property {Entry[]} opinions The level entries in force, and any exclusion that they contradict.
 * @property {boolean} isExcluded
 * @property {boolean} isOptional Not applicable while another model applies: it needs no decision.
 * @property {boolean} isDecided
 * @property {boolean} hasConflict
 * @property {boolean} requiresReview Flagged, of the model's worst level, or in conflict.
 * @property {boolean} isPending It requires review, and is undecided.
 * @property {number | null} extent
 * @property {Finding[]} addedFindings
 * @property {Finding[]} findings Those that count: the model's that aren't dismissed, and the added.
 */

/** Stored in place of a level when the engineer agrees that the model is not applicable. */
const AGREED_NOT_APPLICABLE = "(not applicable)";

/** The stored value that means agreement with the model. @param {Result} result */
export const getAgreementValue = (result) => result.level ?? AGREED_NOT_APPLICABLE;

/** @param {Result} result */
export const getLevelField = (result) => `level/${result.model.name}`;

/** @param {Photo} photo */
export const isExcluded = (photo) => getFinal(photo.results[0]).isExcluded;

/** @param {Photo} photo */
export const getNotes = (photo) => getHeads(photo).get("note") ?? [];

/** @param {Finding} finding */
export const isDismissed = ({ result, field, isAdded }) =>
  !isAdded && getHeads(result.photo).has(field);

/** @param {Result} result */
export const isCorrected = (result) =>
  (getFinal(result).selectedLevel ?? result.level) !== result.level;

/** @type {{heads: Heads, final: FinalResult}[]} */
const cache = [];

/** @param {Result} result */
export function getFinal(result) {
  const heads = getHeads(result.photo);
  if (cache[result.index]?.heads !== heads)
    cache[result.index] = { heads, final: computeFinal(result, heads) };
  return cache[result.index].final;
}

/** @param {Result} result @param {Heads} heads @returns {FinalResult} */
function computeFinal(result, heads) {
  const { levels } = result.model;
  const opinions = (heads.get(getLevelField(result)) ?? []).filter(
    ({ value }) => levels.includes(value ?? "") || value === getAgreementValue(result),
  );
  const exclusions = heads.get("aside") ?? [];
  const coveredIds = exclusions.flatMap(({ covers }) => covers ?? []);
  const uncoveredFields = [...heads].flatMap(([field, entries]) =>
    field.startsWith("level/") && entries.some(({ id }) => !coveredIds.includes(id)) ? field : [],
  );
  const isExcluded = exclusions.length > 0 && !uncoveredFields.length;
  const values = new Set(opinions.map(({ value }) => value));
  const contradictsExclusion =
    exclusions.length > 0 && uncoveredFields.includes(getLevelField(result));
  const hasConflict = !isExcluded && (values.size > 1 || contradictsExclusion);
  const selectedLevel = levels.findLast((level) => values.has(level)) ?? null;
  const level = isExcluded ? null : (selectedLevel ?? result.level);
  const isOptional = result.level === null && !result.isFlagged && selectedLevel === null;
  const isDecided = !isOptional && !hasConflict && (isExcluded || values.size > 0);
  const requiresReview = result.isFlagged || hasConflict || result.level === levels.at(-1);

  const keptFindings = result.findings.filter(({ field }) => !heads.has(field));
  const addedFindings = listAddedFindings(result, heads);
  // The model's extent is void once its findings are all false positives.
  const isCleared =
    (level === levels[0] && level !== result.level) ||
    (result.findings.length > 0 && !keptFindings.length);
  const hasFindings = level !== null && selectedLevel !== levels[0];
  return {
    level,
    selectedLevel: isExcluded ? null : selectedLevel,
    opinions: isExcluded ? exclusions : [...opinions, ...(contradictsExclusion ? exclusions : [])],
    isExcluded,
    isOptional,
    isDecided,
    hasConflict,
    requiresReview,
    isPending: requiresReview && !isDecided,
    extent: level === null || result.level === null ? null : isCleared ? 0 : result.extent,
    addedFindings,
    findings: hasFindings ? [...keptFindings, ...addedFindings] : [],
  };
}

/** @param {Result} result @param {Heads} heads @returns {Finding[]} */
function listAddedFindings(result, heads) {
  const prefix = `added/${result.model.name}/`;
  return [...heads].flatMap(([field, entries]) => {
    const level = result.model.levels.findLast((name) =>
      entries.some(({ value }) => value === name),
    );
    if (!field.startsWith(prefix) || !level) return [];
    const region = /** @type {Box} */ (field.slice(prefix.length).split(",").map(Number));
    return { result, field, region, level, isAdded: true };
  });
}

/** A finding is no worse than the engineer's level for its photo. @param {Finding} finding */
export function getFindingLevel({ result, level }) {
  const { selectedLevel } = getFinal(result);
  return result.model.levels.find((name) => name === level || name === selectedLevel) ?? level;
}
