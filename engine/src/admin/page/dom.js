// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** These change the direction of writing, so an event could use them to reverse the text around it. */
const DIRECTION_MARKS = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

export const printable = (text) => String(text).replace(DIRECTION_MARKS, "\ufffd");

const maker = (create) => (selector, ...children) => {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, printable(value));
  }
  element.append(...nodes(children));
  return element;
};

const nodes = (children) =>
  children.flat(Infinity).filter(Boolean).map((child) => (child instanceof Node ? child : new Text(printable(child))));

/** `html("p.quiet", { title }, "text", child)`. Children that are false or empty are left out. */
export const html = maker((tag) => document.createElement(tag));
export const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

export const byId = (id) => document.getElementById(id);

const keyOf = (node) => node?.dataset?.key;

/**
 * Changes only what differs, so that selections, scrolling and animations survive a refresh.
 * An element with a `data-key` is only ever updated from one with the same key.
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) !== undefined && !keys.has(keyOf(old))) old.remove();
  }
  wanted.forEach((node, index) => {
    const inPlace = parent.childNodes[index];
    let old = inPlace;
    if (keyOf(inPlace) !== keyOf(node)) {
      const later = [...parent.childNodes].slice(index);
      old = keyOf(node) === undefined ? undefined : later.find((other) => keyOf(other) === keyOf(node));
    }
    if (old?.nodeName !== node.nodeName) {
      parent.insertBefore(node, inPlace ?? null);
      old?.remove();
      return;
    }
    if (old !== inPlace) inPlace.before(old);
    if (!old.isEqualNode(node)) update(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

/** For a list whose items come and go. The list is not updated while text in it is selected. */
export function showUnlessSelected(parent, ...children) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && parent.contains(selection.anchorNode);
  parent.parentElement.classList.toggle("paused", isSelected);
  if (!isSelected) show(parent, ...children);
}

function update(old, node) {
  if (node instanceof Text) return void (old.data = node.data);
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  show(old, [...node.childNodes]);
}
