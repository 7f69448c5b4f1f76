// Shows the latest images of the steps that keep some for an operator.

import { get } from "./api.js";
import { $, count, h, update } from "./dom.js";

let shown = ""; // what the images on the page were fetched for

function figure({ step, title, serial, count: total, pictures, width, height }) {
  return h("figure", {},
    h("figcaption", {}, title, " ", h("code", { class: "faint" }, step),
      h("span", { class: "faint" }, ` · frame ${count(serial)}`, total > pictures.length && ` · ${pictures.length} of ${count(total)} images`)),
    pictures.map((src) => h("img", { src, alt: title, width: width || false, height: height || false })));
}

// showDisplays fetches the images only if a step has new ones.
export async function showDisplays(status, name, current) {
  const serials = status.steps.map((step) => step.displays);
  const latest = JSON.stringify([name, status.since, serials]);
  if (latest === shown) return;
  const displays = serials.some(Boolean) ? await get("displays", name) : [];
  if (!current()) return;
  shown = latest;
  $("#displays").hidden = !displays.length;
  update($("#figures"), ...displays.map(figure));
}
