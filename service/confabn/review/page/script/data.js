/** The read-only survey data, as `confabn.review.html_renderer` serialized it. */

import { readData } from "sheet/dom.js";

/**
 * @typedef {[x: number, y: number, width: number, height: number]} Box
 *
 * @typedef {object} Model
 * @property {string} name
 * @property {string} label Its name, numbered if the server swapped in a model with other levels.
 * @property {boolean} hasNotApplicable Whether one of its results has a null `level`.
 * @property {boolean} hasCracks Whether one of its findings is a traced crack.
 * @property {string[]} levels In ascending severity.
 *
 * @typedef {object} Crack The measures of a `confabn.v1.Finding`, under their names there.
 * @property {number} length_px
 * @property {number | null} width_px
 * @property {number | null} length_mm
 * @property {number | null} width_mm
 * @property {string | null} width_class
 * @property {boolean} too_thin
 *
 * @typedef {object} Finding
 * @property {Result} result
 * @property {string} field The log field that dismisses it, or that added it.
 * @property {Box} region In pixels of the upright photo.
 * @property {string} level
 * @property {boolean} [isAdded] Drawn by an engineer.
 * @property {number} [score]
 * @property {Crack} [crack]
 *
 * @typedef {object} Result One model's assessment of one photo.
 * @property {Photo} photo
 * @property {Model} model
 * @property {number} index Its index in `results`.
 * @property {string} version
 * @property {string | null} level Null if the model is not applicable to the photo.
 * @property {boolean} isDisputed A finding outranks `level`, so `probabilities` are not shown.
 * @property {boolean} isFlagged The model puts it on the review list.
 * @property {number[]} probabilities
 * @property {number[]} attentionProbabilities
 * @property {number} confidence
 * @property {string} plausible
 * @property {string[]} reasons
 * @property {number} extent
 * @property {Finding[]} findings
 *
 * @typedef {object} Frame
 * @property {number} index
 * @property {number | null} time In seconds.
 * @property {number | null} defectId
 * @property {number} keyframeCount How many keyframes show the defect.
 *
 * @typedef {object} Photo A photo, or the best frame of one defect in a video.
 * @property {number} index Its index in `survey.photos`, which is sorted by priority.
 * @property {string} id `content` and `copyIndex`, joined by a hyphen.
 * @property {string} content A hash of the file's content.
 * @property {number} copyIndex Its index among identical files, in the order of their names.
 * @property {string} pathId A hash of the file's path and content.
 * @property {string} name Relative to the survey's root. A video is its frames' parent.
 * @property {string} path `name` under the root's own name.
 * @property {string} file The name of the photo's file, or of the video.
 * @property {string} href `file` as a relative URL.
 * @property {[width: number, height: number]} size
 * @property {Box} bounds The graded region, in pixels.
 * @property {string | null} capturedAt In ISO 8601.
 * @property {[latitude: number, longitude: number] | null} position
 * @property {Frame | null} frame
 * @property {Result[]} results
 *
 * @typedef {object} FindingEvidence
 * @property {Box} view The region of its crop, in fractions of `Photo.bounds`.
 * @property {string} image The crop, or "" if the thumbnail has enough resolution.
 * @property {number[][][]} centerlines Each is a list of [x, y], in pixels.
 *
 * @typedef {object} Evidence
 * @property {string} image
 * @property {{heat: string, findings: FindingEvidence[]}[]} results
 *
 * @typedef {object} Survey
 * @property {string} id
 * @property {string} title
 * @property {string} createdAt
 * @property {Box | null} region
 * @property {Model[]} models
 * @property {Photo[]} photos
 * @property {{name: string, keyframeCount: number}[]} videos
 * @property {{name: string, file: string, cause: string, time: number | null}[]} failures
 * @property {string[]} missing The names of the files that an interrupted run didn't reach.
 * @property {Record<string, string>} legacyPaths By photo id, in the overwritten sheet of 0.2.
 */

function readSurvey() {
  const data = readData("survey");
  const { models, photos, title, region } = /** @type {Survey} */ (data);
  for (const model of models) {
    const sameNameModels = models.filter(({ name }) => name === model.name);
    const suffix = sameNameModels.length > 1 ? ` (${sameNameModels.indexOf(model) + 1})` : "";
    Object.assign(model, { label: model.name + suffix, hasNotApplicable: false, hasCracks: false });
  }
  let resultCount = 0;
  for (const [index, photo] of photos.entries()) {
    const [content, copyIndex] = photo.id.split("-");
    Object.assign(photo, { index, content, copyIndex: Number(copyIndex) });
    photo.path = `${title}/${photo.name}`;
    photo.file = photo.frame ? photo.name.slice(0, photo.name.lastIndexOf("/")) : photo.name;
    photo.bounds = region ?? [0, 0, ...photo.size];
    for (const result of photo.results) {
      const model = models[Number(result.model)];
      Object.assign(result, { photo, model, index: resultCount++ });
      model.hasNotApplicable ||= result.level === null;
      for (const finding of result.findings) {
        finding.result = result;
        finding.field = `dismissed/${model.name}/${finding.region}/${finding.level}`;
        model.hasCracks ||= finding.crack !== undefined;
      }
    }
  }
  return /** @type {Survey} */ (data);
}

/** Shown for a null `level`. */
export const NOT_APPLICABLE = "n/a";

export const survey = readSurvey();
export const results = survey.photos.flatMap((photo) => photo.results);
export const ungradedNames = [...survey.failures.map(({ name }) => name), ...survey.missing];

/** Resolves once the browser has parsed the whole file. */
export const documentParsed = new Promise((resolve) => {
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", resolve);
  else resolve(null);
});

/** False while its block is being parsed, or if the file is cut short. @param {Photo} photo */
export const hasEvidence = ({ index }) =>
  Boolean(document.getElementById(`evidence-${index}`)?.nextSibling);

/** @param {Photo} photo @returns {Evidence | null} */
export const readEvidence = (photo) =>
  hasEvidence(photo) ? readData(`evidence-${photo.index}`) : null;

/** A photo's ancestor directories, outermost first. The root is "". @param {string} name */
export function listAncestorPaths(name) {
  return name.split("/").map((_, depth, parts) => parts.slice(0, depth).join("/"));
}

const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;

/** Sorts each directory after its parent, and span 2 before span 10. @param {string[]} paths */
export function sortInTreeOrder(paths) {
  /** @param {string[]} left @param {string[]} right */
  const comparePaths = (left, right) => {
    const index = left.findIndex((part, depth) => part !== right[depth]);
    if (index < 0 || index >= right.length) return left.length - right.length;
    return compareNames(left[index], right[index]) || (left[index] < right[index] ? -1 : 1);
  };
  return paths
    .map((path) => path.split("/"))
    .sort(comparePaths)
    .map((parts) => parts.join("/"));
}
