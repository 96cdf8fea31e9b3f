// Builds elements. A string child always becomes a text node, so nothing that a sender wrote is parsed.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes Those that start with `--` are CSS properties: the policy forbids `style`.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} text What to say where there is nothing to show. */
export const empty = (text) => html("p", { class: "empty" }, text);

/** @type {(name: string, value: string) => HTMLElement} */
export const fact = (name, value) => html("div", {}, html("dt", {}, name), html("dd", {}, value));

/**
 * Gives an element these children. What has not changed stays, and so does text that is being selected, so that a
 * refresh takes neither the focus nor a half-made copy.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const nodes = [...html("div", {}, ...children).childNodes];
  const selection = getSelection();
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    const isSelected = old && selection && !selection.isCollapsed && selection.containsNode(old, true);
    if (!old) parent.append(node);
    else if (!isSelected && !old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}
