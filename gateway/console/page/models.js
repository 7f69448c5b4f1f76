// Shows the models that are loaded on demand.

import { $, count, duration, h, link, update } from "./dom.js";

const mebibytes = (bytes) => `${count(Math.round(bytes / 2 ** 20))} MiB`;

const moods = { loaded: "good", unloaded: "faint" };

function row(model) {
  return h("tr", {},
    h("td", {}, h("a", { href: link(model.ensemble) }, model.ensemble), model.step !== model.ensemble && [" ", h("code", { class: "faint" }, model.step)]),
    h("td", {}, h("span", { class: `pill ${model.refusal ? "bad" : (moods[model.state] ?? "busy")}` }, model.refusal ? "refused" : model.state)),
    [mebibytes(model.bytes), count(model.waiting), count(model.loads), count(model.evictions), count(model.failures),
      duration(model.loads ? model.lastLoad : NaN)].map((text) => h("td", {}, text)));
}

export function showModels(demand) {
  $("#demand").hidden = !demand?.models.length;
  if (!demand) return;
  const { memory, models } = demand;
  update($("#room"), memory ? `${mebibytes(memory.used)} of the ${mebibytes(memory.room)} that --max-memory leaves for them` : "");
  update($("#models"), ...models.map(row));
  update($("#refusals"), ...models.filter((model) => model.refusal).map((model) => h("p", { class: "notice bad" }, `${model.ensemble}: ${model.refusal}`)));
}
