/** One model's decided photos as labels for `confabn train`: a CSV of levels, or COCO with boxes. */

import { NOT_APPLICABLE, results, survey } from "sheet/data.js";
import { showMessage } from "sheet/dom.js";
import { downloadCsv, downloadFile, escapeCell } from "sheet/export/files.js";
import { formatNotes } from "sheet/export/geojson.js";
import { formatCount, formatNumber } from "sheet/format.js";
import { getFinal, isDismissed } from "sheet/log/final_results.js";
import { getSourceDirectory } from "sheet/source_directory.js";

/** @import { Model, Result } from "sheet/data.js" */

/** @param {Result} result */
const hasDecidedLevel = (result) => getFinal(result).isDecided && getFinal(result).level !== null;

/** The engineer went through its findings, and let some of them stand. @param {Result} result */
function hasCorrectedFindings(result) {
  const { findings, hasConflict } = getFinal(result);
  return (
    !hasConflict &&
    findings.length > 0 &&
    (result.findings.some(isDismissed) || findings.some(({ isAdded }) => isAdded))
  );
}

/**
 * @param {Model} model
 * @param {string} extension
 * @param {(result: Result) => boolean} isLabelled
 * @param {(name: string, labelled: Result[], directoryPath: string) => void} download
 */
async function exportLabels(model, extension, isLabelled, download) {
  const directory = await getSourceDirectory();
  const modelResults = results.filter((result) => result.model === model);
  const labelled = modelResults.filter((result) => isLabelled(result) && !result.photo.frame);
  const frameCount = modelResults.filter(isLabelled).length - labelled.length;
  const undecidedCount = modelResults.filter(
    (result) => getFinal(result).level !== null && !isLabelled(result),
  ).length;
  const name = `corrections${survey.models.length > 1 ? `-${model.label}` : ""}.${extension}`;
  if (labelled.length) download(name, labelled, directory.path);
  const placementAdvice = directory.path
    ? directory.isMissing && "Its paths are where the photos were, and they aren't there now."
    : "Put it in the photos' folder to train on it.";
  showMessage(
    labelled.length
      ? `Saving ${name}, with ${formatCount(labelled.length, "photo")}.`
      : `No photo's ${model.label} level is decided yet, so there is nothing to train on.`,
    labelled.length && undecidedCount && `Left out as undecided: ${formatNumber(undecidedCount)}.`,
    frameCount && `Left out as frames of a video: ${formatNumber(frameCount)}.`,
    labelled.length && placementAdvice,
  );
}

/** @param {Model} model */
export function exportTrainingCsv(model) {
  return exportLabels(model, "csv", hasDecidedLevel, (name, labelled, directoryPath) => {
    const rows = labelled.map((result) => {
      const { photo, level, version } = result;
      const note = formatNotes(photo, " | ").replace(/\s+/g, " ");
      const texts = [getFinal(result).level ?? "", level ?? NOT_APPLICABLE, version, note];
      return [
        escapeCell(directoryPath + photo.name, "./"),
        ...texts.map((text) => escapeCell(text)),
      ];
    });
    downloadCsv(name, [["path", "level", "graded_level", "model_version", "note"], ...rows]);
  });
}

/** A category's id is its level's index. No box is worse than its photo. @param {Model} model */
export function exportCoco(model) {
  /** @param {Result} result */
  const isLabelled = (result) => hasDecidedLevel(result) || hasCorrectedFindings(result);
  return exportLabels(model, "json", isLabelled, (name, labelled, directoryPath) => {
    const images = labelled.map((result, index) => {
      const [width, height] = result.photo.size;
      return {
        id: index + 1,
        file_name: directoryPath + result.photo.name,
        width,
        height,
        level: getFinal(result).level,
      };
    });
    const annotations = labelled
      .flatMap((result, index) => {
        const { findings, level } = getFinal(result);
        return findings.map(({ region, level: findingLevel }) => ({
          image_id: index + 1,
          category_id: model.levels.findIndex((name) => name === level || name === findingLevel),
          bbox: region,
          area: region[2] * region[3],
          iscrowd: 0,
          segmentation: [],
        }));
      })
      .filter(({ category_id }) => category_id > 0)
      .map((annotation, index) => ({ id: index + 1, ...annotation }));
    const categories = model.levels.map((level, id) => ({ id, name: level })).slice(1);
    const info = { description: `${survey.title}: ${model.label}, as reviewed` };
    downloadFile(name, "application/json", [
      JSON.stringify({ info, categories, images, annotations }),
    ]);
  });
}
