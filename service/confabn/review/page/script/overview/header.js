/** The top of the page: what was graded, whose decisions are shown, and what is in conflict. */

import { documentParsed, hasEvidence, results, survey } from "sheet/data.js";
import { createElement, findElement, setChildren } from "sheet/dom.js";
import { formatCount, formatList, formatNumber } from "sheet/format.js";
import { buildFilterLink } from "sheet/list/filters.js";
import { getHeads } from "sheet/log/entries.js";
import { getFinal } from "sheet/log/final_results.js";
import {
  adoptReviewer,
  describeAuthor,
  getOwnName,
  isOwn,
  setOwnName,
} from "sheet/log/reviewers.js";
import { fileIds } from "sheet/log/storage.js";

/** @import { Entry } from "sheet/log/entries.js" */

const nameInput = findElement("#reviewer-name", HTMLInputElement);

function describeSurvey() {
  const dates = survey.photos.flatMap(({ capturedAt }) => capturedAt?.slice(0, 10) ?? []).sort();
  const dateRange = [...new Set([dates[0], dates.at(-1)])].join(" to ");
  const photoCount = survey.photos.filter(({ frame }) => !frame).length;
  const defectCount = survey.photos.filter(({ frame }) => frame && frame.defectId !== null).length;
  const keyframeCount = survey.videos.reduce((sum, video) => sum + video.keyframeCount, 0);
  const parts = [
    photoCount && formatCount(photoCount, "photo") + (dates.length ? `, taken ${dateRange}` : ""),
    survey.videos.length &&
      `${formatCount(survey.videos.length, "video")}, with ${formatCount(defectCount, "defect")} in ${formatCount(keyframeCount, "keyframe")}`,
    survey.region && `only the region ${survey.region.join(",")} of each`,
    `graded ${survey.createdAt}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} author @param {Entry[]} heads @param {boolean} canAdopt */
function createReviewerItem(author, heads, canAdopt) {
  const fileCount = heads.filter(({ id }) => fileIds.has(id)).length;
  const sources = [
    fileCount && `${formatNumber(fileCount)} in this file`,
    heads.length > fileCount && `${formatNumber(heads.length - fileCount)} in this browser`,
  ];
  const id = heads[0].author;
  return createElement(
    "span",
    {},
    createElement("b", {}, author),
    ` (${sources.filter(Boolean).join(", ")})`,
    canAdopt &&
      id &&
      createElement(
        "button",
        { className: "quiet", onclick: () => adoptReviewer(id) },
        "This is me",
      ),
  );
}

export function renderHeader() {
  const heads = [
    ...new Set(survey.photos.flatMap((photo) => [...getHeads(photo).values()].flat())),
  ];
  const canAdopt = !heads.some(isOwn);
  const items = [...Map.groupBy(heads, describeAuthor)].map(([author, entries]) =>
    createReviewerItem(author, entries, canAdopt),
  );
  setChildren(findElement("#reviewers"), "Decisions and notes shown:", ...items);
  findElement("#reviewers").hidden = !heads.length;
  findElement("#no-decisions").hidden = heads.length > 0;
  if (document.activeElement !== nameInput) nameInput.value = getOwnName();

  const conflicts = results.filter((result) => getFinal(result).hasConflict);
  const names = [...new Set(conflicts.map(({ photo }) => photo.name))];
  const href = buildFilterLink({ state: "conflict" });
  setChildren(
    findElement("#conflicts"),
    createElement("a", { href }, formatCount(conflicts.length, "conflict")),
    `, where the worse level counts until someone settles it: ${formatList(names, 5)}.`,
  );
  findElement("#conflicts").hidden = !conflicts.length;
}

async function checkCompleteness() {
  await documentParsed;
  if (document.getElementById("end-of-file")) return;
  const missingCount = survey.photos.filter((photo) => !hasEvidence(photo)).length;
  const warning = findElement("#truncation-warning");
  warning.textContent = `This file was cut short, and lacks the images of ${formatCount(missingCount, "photo")}. Its levels and decisions are whole. Ask for it again.`;
  warning.hidden = !missingCount;
}

export function initHeader() {
  const versions = new Set(results.map(({ model, version }) => `${model.name} ${version}`));
  findElement("#about").textContent = describeSurvey();
  findElement("#versions").textContent = `Graded by confabn, with ${[...versions].join(" and ")}.`;
  nameInput.onchange = () => setOwnName(nameInput.value);
  renderHeader();
  checkCompleteness();
}
