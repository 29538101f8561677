// @ts-check
// Changes the page in place, so that a reader's focus, selection and scrolling outlive a refresh.

/** @param {string} id */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Makes a node like another, and touches only what differs.
 * @param {ChildNode} old
 * @param {ChildNode} next
 */
function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element) || old.tagName !== next.tagName || old.id !== next.id) {
    old.replaceWith(next);
    return;
  }
  const wasMap = old.matches(".map");
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (wasMap && next.matches(".map")) return; // Its canvas is the script's own.
  // Panels come and go, and those that stay are found by their ids.
  const children = [...next.childNodes];
  const ids = new Set([...next.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  children.forEach((child, i) => {
    const present = old.childNodes[i];
    if (!present) old.append(child);
    else if (child instanceof Element && child.id && ![...old.children].some(({ id }) => id === child.id)) present.before(child);
    else morph(present, child);
  });
  while (old.childNodes.length > children.length) old.lastChild?.remove();
}

/** @param {HTMLElement} link */
const identity = (link) => link.dataset.key ?? link.getAttribute("href");

/**
 * Updates the view. The focus stays with the link that had it, even if its row has moved.
 * @param {HTMLElement} view
 * @param {HTMLElement} next
 */
export function update(view, next) {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLAnchorElement && view.contains(focused))) {
    morph(view, next);
    return;
  }
  const wanted = identity(focused), partID = focused.closest("[id]")?.id ?? "";
  morph(view, next);
  if (focused.isConnected && identity(focused) === wanted) return;
  const part = document.getElementById(partID);
  const same = [...(part?.querySelectorAll("a") ?? [])].find((link) => identity(link) === wanted);
  (same ?? (part?.matches("section") ? part : view.parentElement))?.focus({ preventScroll: true });
}
