// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const maker = (create) => (selector, ...children) => {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
};

const present = (children) => children.flat(Infinity).filter(Boolean);

/** `html("p.quiet", { title }, "text", child)`. Children that are false or empty are left out. */
export const html = maker((tag) => document.createElement(tag));
export const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

export const byId = (id) => document.getElementById(id);

/** Changes only what differs, so that selections, scrolling and animations survive a refresh. */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!old.isEqualNode(node)) update(old, node);
  });
}

function update(old, node) {
  if (node instanceof Text) return void (old.data = node.data);
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  show(old, [...node.childNodes]);
}
