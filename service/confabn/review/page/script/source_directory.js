/** Locates the directory of the original photos, which may have moved since the run. */

import { survey } from "sheet/data.js";
import { createElement, findElement, readData, showMessage } from "sheet/dom.js";
import { accessStorage } from "sheet/log/storage.js";

/** @import { Photo } from "sheet/data.js" */

/**
 * The directory's URL at the time of the run: absolute, and relative to the sheet.
 * `displayPath` is the directory as `--summary` spells it.
 * @type {{absolute?: string, relative?: string, displayPath?: string}}
 */
const sourceUrls = readData("whereabouts");

/** The URLs for a saved copy. One that starts with "../" is omitted, as it can reveal a path. */
export const exportedSourceUrls = sourceUrls.relative?.startsWith("../")
  ? {}
  : { relative: sourceUrls.relative };

/** A path as `confabn grade` spells it. A saved copy knows only the root's name. */
export function joinDisplayPath(/** @type {string} */ name) {
  const { displayPath = survey.title } = sourceUrls;
  if (!name) return displayPath;
  return displayPath === "." ? name : displayPath.replace(/\/?$/, "/") + name;
}

const USER_URL_KEY = `confabn/originals/${survey.id}`;
const notice = findElement("#originals", HTMLDetailsElement);
const pathInput = findElement("#originals input", HTMLInputElement);

/** @param {Photo} photo */
const isBrowserImage = ({ file }) => /\.(jpe?g|png|webp)$/i.test(file);

/** A page can't read local files but can load them as images, so these probe a directory. */
const probePhotos = survey.photos.filter(isBrowserImage).slice(0, 3);

/** @param {string} url */
async function containsPhotos(url) {
  for (const { href } of probePhotos) {
    const isLoaded = await new Promise((resolve) => {
      createElement("img", {
        onload: () => resolve(true),
        onerror: () => resolve(false),
        src: url + href,
      });
    });
    if (isLoaded) return true;
  }
  return probePhotos.length === 0;
}

/** @param {string} input A path as copied from a file manager, or a file: URL. */
function convertPathToUrl(input) {
  const path = input
    .trim()
    .replace(/^(["'])(.*)\1$/, "$2")
    .replaceAll("\\", "/");
  const escaped = encodeURI(path).replace(/[#?]/g, encodeURIComponent);
  const scheme = /^[a-z]:/i.test(path) ? "file:///" : "";
  const url = path.startsWith("file:") ? path : scheme + escaped;
  return new URL(url.replace(/\/*$/, "/"), location.href).href;
}

/** @param {string} url */
function convertUrlToPath(url) {
  const { host, pathname } = new URL(url);
  const path = decodeURIComponent(pathname).replace(/^\/(?=[a-z]:)/i, "");
  return host ? `//${host}${path}` : path;
}

/** The directory's candidate URLs, most likely first. */
function getCandidateUrls() {
  const userUrl = accessStorage((storage) => storage.getItem(USER_URL_KEY));
  const { absolute, relative } = sourceUrls;
  const siblingUrl = `./${encodeURIComponent(survey.title)}/`;
  const urls = [userUrl, absolute, relative, siblingUrl].flatMap((url) =>
    url ? new URL(url, location.href).href : [],
  );
  return [...new Set(urls)];
}

let directoryUrl = getCandidateUrls()[0];
let isMissing = false;

/** @param {string[]} candidateUrls Returns whether one of them contains the photos. */
async function findSourceDirectory(candidateUrls) {
  for (const url of candidateUrls) {
    if (!(await containsPhotos(url))) continue;
    [directoryUrl, isMissing] = [url, false];
    for (const link of document.querySelectorAll(".metadata a")) {
      link.setAttribute("href", directoryUrl + link.getAttribute("data-href"));
    }
    return true;
  }
  return false;
}

function renderNotice() {
  notice.hidden = !isMissing && probePhotos.length > 0;
  findElement("#originals summary").textContent = isMissing
    ? "The original photos weren't found. Say where they are, to open them from here."
    : "If the original photos have moved, say where they are.";
}

const initialSearch = findSourceDirectory(getCandidateUrls()).then((isFound) => {
  isMissing = !isFound;
  renderNotice();
});

/** Resolves to the original as an image, or null if it is missing or another size. */
export async function loadOriginal(/** @type {Photo} */ photo) {
  await initialSearch;
  if (!isBrowserImage(photo)) return null;
  const image = createElement("img", { alt: "" });
  await new Promise((resolve) => {
    Object.assign(image, { onload: resolve, onerror: resolve, src: directoryUrl + photo.href });
  });
  const [width, height] = photo.size;
  return image.naturalWidth === width && image.naturalHeight === height ? image : null;
}

/** @param {Photo} photo */
export function createSourceLink({ href: fileHref, frame }) {
  const href = frame?.time ? `${fileHref}#t=${frame.time}` : fileHref;
  const link = createElement(
    "a",
    { href: directoryUrl + href, target: "_blank" },
    frame ? "Open the video" : "Open the original",
  );
  link.dataset.href = href;
  link.onclick = (event) => {
    if (!isMissing) return;
    event.preventDefault();
    notice.open = true;
    scrollTo(0, 0);
  };
  return link;
}

/** The directory's path with a trailing slash ("" if unknown), and whether photos are missing. */
export async function getSourceDirectory() {
  await initialSearch;
  const url = isMissing ? sourceUrls.absolute : directoryUrl;
  return { path: url?.startsWith("file:") ? convertUrlToPath(url) : "", isMissing };
}

findElement("#originals form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const url = convertPathToUrl(pathInput.value);
  if (await findSourceDirectory([url])) {
    accessStorage((storage) => storage.setItem(USER_URL_KEY, url));
    showMessage("The links now lead to that folder.");
    renderNotice();
  } else {
    showMessage(`That folder doesn't hold ${probePhotos[0].name}.`);
  }
});
