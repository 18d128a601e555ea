/** Finds and creates elements. Text is always inserted as text, never as markup. */

/** @typedef {Node | string | false | null | undefined} Child */
/**
 * The type of `autocomplete` is too large for the type checker, and nothing here sets it.
 * @template E
 * @typedef {Partial<Omit<E, "style" | "autocomplete">> & {style?: string}} Properties
 */

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [_elementClass] The element's class, for the type checker.
 */
export function findElement(selector, _elementClass) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`No element matches the selector ${selector}.`);
  return /** @type {T} */ (element);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Properties<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children Falsy children are skipped.
 */
export function createElement(tag, { style, ...properties }, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  if (style) element.style.cssText = style;
  setChildren(element, ...children);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Node[]} children */
export function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** Wraps a click handler to ignore a double click's second click. @param {() => void} action */
export const ignoreDoubleClick = (action) => (/** @type {MouseEvent} */ event) =>
  event.detail < 2 && action();

/** @param {Element} element @param {Child[]} children */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/** @param {string} id The id of a JSON script element. */
export function readData(id) {
  return JSON.parse(findElement(`#${id}`).textContent ?? "");
}

let messageTimer = 0;

/**
 * Shows a status message, for a duration that grows with its length.
 * @param {(string | false | 0 | undefined)[]} sentences Falsy ones are skipped.
 */
export function showMessage(...sentences) {
  const [message, text] = [findElement("#message"), sentences.filter(Boolean).join(" ")];
  message.textContent = text;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => message.replaceChildren(), 2500 + 60 * text.length);
}

document.body.prepend(findElement("#page", HTMLTemplateElement).content.cloneNode(true));
findElement("#loading").hidden = true;
