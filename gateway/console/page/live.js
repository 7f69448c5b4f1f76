// Turns the server's totals into rates and means.

import { $, count, duration, h, link, number, percent, svg, update } from "./dom.js";

const recentMillis = 10_000;
const chartMillis = 60_000;

let history = []; // the statuses of the last minute, each with the name of the ensemble whose steps it has

const ensembleIn = (status, name) => status.ensembles.find((e) => e.name === name);

const minus = (now, before) =>
  Object.fromEntries(Object.entries(now).map(([field, n]) => [field, typeof n === "number" ? n - (before?.[field] ?? n) : n]));

const sum = (list, field) => list.reduce((total, item) => total + item[field], 0);

const hitShare = (list) => sum(list, "hits") / (sum(list, "hits") + sum(list, "misses"));

// between returns what an ensemble did from one status to another.
function between(before, now, name) {
  const had = new Map(before.name === name ? before.steps.map((step) => [step.name, step]) : []);
  return {
    ...minus(ensembleIn(now, name), ensembleIn(before, name)),
    seconds: (now.now - before.now) / 1000,
    steps: now.name === name ? now.steps.map((step) => minus(step, had.get(step.name))) : [],
  };
}

const rate = (d) => (d.succeeded + d.failed) / d.seconds;

// Each tile's value comes from what was done in some time. Its footnote is about all time.
const tiles = [
  { title: "Requests/s", format: number, value: rate, footnote: (all) => `${count(all.succeeded + all.failed)} in all` },
  { title: "Mean latency", format: duration, value: (d) => d.took / d.succeeded },
  { title: "Failed", format: percent, value: (d) => d.failed / (d.succeeded + d.failed), footnote: (all) => `${count(all.failed)} in all`, alarms: true },
  { title: "Batch size", format: number, value: (d) => sum(d.steps, "executed") / sum(d.steps, "executions") },
  { title: "Cache hits", format: percent, value: (d) => hitShare([d, ...d.steps]) },
];

function chart(points) {
  const known = points.filter((point) => Number.isFinite(point.value));
  const top = Math.max(...known.map((point) => point.value)) || 1;
  const bars = known.map((point) => `M${(100 - (100 * point.age) / chartMillis).toFixed(1)} 20v-${(1 + (19 * point.value) / top).toFixed(1)}`);
  return svg("svg", { viewBox: "0 0 101 20", preserveAspectRatio: "none", "aria-hidden": "true" }, svg("path", { d: bars.join("") }));
}

function showTiles(status, recent, all) {
  const seconds = history.slice(1).flatMap((now, i) =>
    ensembleIn(now, all.name) ? [{ age: status.now - now.now, done: between(history[i], now, all.name) }] : []);
  update($("#tiles"), ...tiles.map(({ title, format, value, footnote, alarms }) =>
    h("div", { class: `card tile ${alarms && value(recent) > 0 ? "bad" : ""}` },
      h("span", { class: "faint" }, title),
      h("strong", {}, format(value(recent))),
      chart(seconds.map(({ age, done }) => ({ age, value: value(done) }))),
      h("small", { class: "faint" }, footnote?.(all) ?? (Number.isFinite(value(all)) ? `${format(value(all))} overall` : "none yet")))));
}

function showSteps(steps) {
  update($("#steps"), ...steps.map((step) =>
    h("tr", {},
      h("td", {}, h("code", {}, step.name)),
      h("td", {}, step.kind, step.arithmetic && ` (${step.arithmetic})`, step.ensemble && [" ", h("a", { href: link(step.ensemble) }, step.ensemble)]),
      [count(step.calls), count(step.failures), duration(step.took / step.calls), duration(step.queue / step.waits),
        number(step.executed / step.executions), percent(hitShare([step]))].map((text) => h("td", {}, text)))));
}

function draw() {
  const status = history.at(-1);
  const window = history.filter((old) => status.now - old.now <= recentMillis);
  update($("#ensembles"), ...status.ensembles.map((e) => {
    const done = between(window[0], status, e.name);
    return h("a", { href: link(e.name), "aria-current": e.name === status.name && "page" },
      h("span", {}, e.name),
      h("small", { class: done.failed > 0 || e.pending ? "bad" : "faint" }, e.pending ? "waiting" : rate(done) > 0 && `${number(rate(done))}/s`));
  }));
  if (!ensembleIn(status, status.name)) return;
  const all = { ...ensembleIn(status, status.name), steps: status.steps };
  const recent = between(window[0], status, status.name);
  recent.steps = between(window.find((old) => old.name === status.name), status, status.name).steps;
  showTiles(status, recent, all);
  showSteps($("#period").value === "total" ? all.steps : recent.steps);
}

const requests = (status) => sum(status.ensembles, "succeeded") + sum(status.ensembles, "failed");

export function showLive(status, name) {
  const last = history.at(-1);
  if (last && (requests(status) < requests(last) || status.generation < last.generation)) history = []; // another process
  history = [...history.filter((old) => status.now - old.now <= chartMillis), { ...status, name }];
  draw();
}

$("#period").addEventListener("change", draw);
