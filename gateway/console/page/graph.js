// Draws an ensemble, which the server has laid out, and marks on it what a request did.

import { $, svg } from "./dom.js";

const lineHeight = 16;
const margin = 4;

function cell(c, onStep) {
  const isStep = c.role === "step";
  const line = (text, i) =>
    svg("text", { x: c.x, y: c.y + (i + 1) * lineHeight, class: i > 0 && isStep && "faint" },
      i === 0 && isStep ? [svg("tspan", { class: "title" }, c.step), text.slice(c.step.length)] : text);
  const node = svg("g", { class: c.role, "data-step": c.step, tabindex: isStep && "0", role: isStep && "button" },
    svg("rect", { x: c.x - c.width / 2, y: c.y, width: c.width, height: c.height, rx: isStep ? 6 : 12 }),
    c.lines.map(line));
  if (isStep) {
    node.addEventListener("click", () => onStep(c.step));
    node.addEventListener("keydown", (event) => event.key === "Enter" && onStep(c.step));
  }
  return node;
}

export function drawGraph({ name, figure }, onStep) {
  const [width, height] = [figure.width + 2 * margin, figure.height + 2 * margin];
  const picture = svg("svg", { width, viewBox: `${-margin} ${-margin} ${width} ${height}`, role: "group", "aria-label": `The graph of ${name}` },
    svg("marker", { id: "tip", markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: "auto" }, svg("path", { d: "M0 0L6 3L0 6z" })),
    figure.paths.map((d) => svg("path", { d, class: "arrow", "marker-end": "url(#tip)" })),
    figure.cells.map((c) => cell(c, onStep)));
  picture.style.minWidth = `${0.6 * width}px`; // below that it scrolls, and stays legible
  $("#graph").replaceChildren(picture);
}

// markGraph takes a function from a step's name to "ran", "skipped", "failed" or "".
export function markGraph(outcome) {
  for (const node of $("#graph").querySelectorAll(".step")) node.dataset.outcome = outcome(node.dataset.step);
}
