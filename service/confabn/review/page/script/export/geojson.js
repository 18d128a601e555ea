/** The final survey as GeoJSON: a feature for each photo and model. */

import { documentParsed, readEvidence, survey } from "sheet/data.js";
import { showMessage } from "sheet/dom.js";
import { downloadFile } from "sheet/export/files.js";
import { formatCount, formatNumber } from "sheet/format.js";
import { getFinal, getFindingLevel, getNotes } from "sheet/log/final_results.js";
import { getAuthorName } from "sheet/log/reviewers.js";
import { joinDisplayPath } from "sheet/source_directory.js";

/** @import { Finding, FindingEvidence, Photo, Result } from "sheet/data.js" */

/** @param {Finding} finding @param {FindingEvidence | undefined} evidence */
function serializeFinding(finding, evidence) {
  const [x, y, width, height] = finding.region;
  const centerlines = evidence?.centerlines.map((points) => ({
    points: points.map(([x, y]) => ({ x, y })),
  }));
  return {
    region: { x, y, width, height },
    level: getFindingLevel(finding),
    source: finding.isAdded ? "engineer" : "model",
    score: finding.score,
    ...(finding.crack && { centerlines, ...finding.crack }),
  };
}

/** @param {Result} result @param {FindingEvidence[]} findingEvidence */
function serializeResult(result, findingEvidence) {
  const [{ photo, model }, final] = [result, getFinal(result)];
  return {
    path: joinDisplayPath(photo.file),
    model: model.name,
    model_version: result.version,
    level: final.level,
    graded_level: result.level,
    not_applicable: final.level === null && !final.isExcluded,
    set_aside: final.isExcluded,
    decided: final.isDecided,
    conflict: final.hasConflict,
    to_review: final.isPending,
    review_reasons: result.reasons,
    decisions: final.opinions.map((entry) => ({
      reviewer: getAuthorName(entry),
      decision: entry.field === "aside" ? "set aside" : entry.value,
    })),
    note: formatNotes(photo, "\n"),
    extent: final.extent,
    findings: final.findings.map((finding) =>
      serializeFinding(finding, findingEvidence[result.findings.indexOf(finding)]),
    ),
    photo_width: photo.size[0],
    photo_height: photo.size[1],
    taken: photo.capturedAt,
    ...(photo.frame && {
      defect_id: photo.frame.defectId,
      frame_index: photo.frame.index,
      frame_time: photo.frame.time,
    }),
  };
}

/** Each of several notes is signed. @param {Photo} photo @param {string} separator */
export function formatNotes(photo, separator) {
  const notes = getNotes(photo);
  return notes
    .map((note) => (notes.length > 1 ? `${getAuthorName(note)}: ` : "") + note.value)
    .join(separator);
}

/** @param {Photo["position"]} position @param {object} properties */
function createFeature(position, properties) {
  const geometry = position && { type: "Point", coordinates: position.toReversed() };
  return { type: "Feature", geometry, properties };
}

export async function exportGeoJson() {
  await documentParsed;
  const features = survey.photos.flatMap((photo) => {
    const hasCracks = photo.results.some(({ findings }) => findings.some(({ crack }) => crack));
    const evidence = hasCracks ? readEvidence(photo) : null;
    return photo.results.map((result, index) =>
      createFeature(
        photo.position,
        serializeResult(result, evidence?.results[index].findings ?? []),
      ),
    );
  });
  const ungraded = [
    ...survey.failures.map(({ file, cause, time }) => ({
      path: joinDisplayPath(file),
      error: cause,
      frame_time: time ?? undefined,
    })),
    ...survey.missing.map((file) => ({
      path: joinDisplayPath(file),
      error: "The run was interrupted.",
    })),
  ];
  features.push(...ungraded.map((properties) => createFeature(null, properties)));
  const name = `${survey.title}-survey.geojson`;
  downloadFile(name, "application/geo+json", [
    JSON.stringify({ type: "FeatureCollection", features }),
  ]);
  const unlocatedCount = features.filter(({ geometry }) => !geometry).length;
  showMessage(
    `Saving ${name}, with ${formatCount(features.length, "feature")}.`,
    unlocatedCount && `Without a position: ${formatNumber(unlocatedCount)}.`,
  );
}
