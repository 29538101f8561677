// @ts-check
// Elements and words. Whatever the controller sends reaches the page as text nodes, never as markup.

/** @param {string} id */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Replaces only the children that differ, so that a reader's focus and selection outlive an update.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function update(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild?.remove();
}

/** @param {string} text */
export const empty = (text) => element("p", { className: "empty" }, text);

/** @param {number} value */
export const count = (value) => value.toLocaleString("en-US");

/** @param {number | null} bytesPerSecond */
export function rate(bytesPerSecond) {
  if (bytesPerSecond === null) return "–";
  const units = ["B/s", "kB/s", "MB/s", "GB/s", "TB/s", "PB/s"];
  const power = Math.min(Math.floor(Math.log10(Math.max(bytesPerSecond, 1)) / 3), units.length - 1);
  return `${Number((bytesPerSecond / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

/** @param {number} milliseconds */
export function clock(milliseconds) {
  const date = new Date(milliseconds);
  const day = date.toDateString() === new Date().toDateString() ? "" : date.toLocaleDateString() + " ";
  return day + date.toTimeString().slice(0, 8);
}
