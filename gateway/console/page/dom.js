// Building the page. A string always becomes a text node, never markup.

export const $ = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// update changes only the nodes that differ, so that a refresh keeps the focus, a selection and a click under way.
export function update(parent, ...children) {
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    const next = typeof child === "string" ? document.createTextNode(child) : child;
    if (!old) parent.append(next);
    else if (old.cloneNode().isEqualNode(next.cloneNode())) update(old, ...next.childNodes);
    else old.replaceWith(next);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export const link = (ensemble) => `#${encodeURIComponent(ensemble)}`;

// These write a dash for NaN, which is the mean of nothing.

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const number = (n) => (Number.isFinite(n) ? digits.format(n) : "–");

export const count = (n) => n.toLocaleString("en");

export const percent = (share) => (Number.isFinite(share) ? `${number(100 * share)}%` : "–");

export function duration(ms) {
  if (!Number.isFinite(ms)) return "–";
  if (ms < 1) return `${Math.round(1000 * ms)} µs`;
  return ms < 1000 ? `${number(ms)} ms` : `${number(ms / 1000)} s`;
}
