// Runs a request, and shows its answer and what each step did.

import { attempt, key } from "./api.js";
import { $, count, duration, h, update } from "./dom.js";
import { newForm } from "./form.js";
import { markGraph } from "./graph.js";

const maxShown = 100_000; // characters of JSON

const forms = new Map(); // by what they ask for, so that a text outlasts a reload or a look at another ensemble
let ensemble, form, running;

export function showForm(next) {
  if (next.name !== ensemble?.name) {
    running?.abort();
    running = null;
    busy(false);
    $("#result").hidden = $("#trace").hidden = true;
  }
  ensemble = next;
  const id = JSON.stringify([next.inputs, next.parameters, next.records]);
  if (!forms.has(id)) forms.set(id, newForm(next));
  if (form !== forms.get(id)) $("#fields").replaceChildren(...(form = forms.get(id)).nodes);
  $("#fresh").hidden = !next.caches;
}

export function openStep(name) {
  const step = !$("#trace").hidden && [...$("#waterfall").children].find((node) => node.dataset.step === name);
  if (!step) return $("#fields textarea")?.focus();
  step.open = !step.open;
  step.scrollIntoView({ block: "nearest" });
}

function busy(is) {
  $("#stop").hidden = !is;
  $("#try").setAttribute("aria-busy", is);
}

const note = (text, mood = "") => h("p", { class: `notice ${mood}` }, text);

function tensor({ name, count: total, values }) {
  return h("div", { class: "tensor" }, values.map((value, i) =>
    h("div", {},
      h("code", {}, name, total > 1 && ` ${i + 1} of ${count(total)}`),
      h("span", { class: value.summary?.includes("NaN") ? "bad" : "faint" }, ` ${value.type}`, value.summary && ` · ${value.summary}`),
      value.picture ? h("img", { src: value.picture, alt: name }) : h("pre", { dir: "auto" }, value.text))));
}

// inOrder sorts steps by when they began, with those of a nested ensemble right after the step that runs it.
function inOrder(steps) {
  const outer = (step) => steps.filter((other) => step.name.startsWith(`${other.name}.`)).sort((a, b) => b.name.length - a.name.length)[0];
  const inside = Map.groupBy(steps.toSorted((a, b) => a.start - b.start), outer);
  const below = (parent, depth) => (inside.get(parent) ?? []).flatMap((step) =>
    [{ ...step, depth, short: step.name.slice(parent ? parent.name.length + 1 : 0) }, ...below(step, depth + 1)]);
  return below(undefined, 0);
}

function showWaterfall({ steps, took, failed }) {
  const open = new Set([...$("#waterfall").querySelectorAll("[open]")].map((node) => node.dataset.step));
  const hasFailed = (name) => `${failed}.`.startsWith(`${name}.`);
  $("#trace").hidden = !steps.length;
  $("#waterfall").replaceChildren(...inOrder(steps).map((step) => {
    const name = h("code", { title: step.name }, step.short);
    name.style.paddingLeft = `${step.depth}em`;
    const bar = h("span", { class: `bar ${hasFailed(step.name) ? "bad" : step.notes.length ? "noted" : ""}` });
    bar.style.marginLeft = `${(99 * step.start) / took}%`;
    bar.style.width = `${(99 * (step.end - step.start)) / took}%`;
    return h("details", { "data-step": step.name, open: open.has(step.name) && "" },
      h("summary", {}, name, h("span", { class: "track" }, bar), h("span", {}, duration(step.end - step.start))),
      h("p", { class: "faint" }, `From ${duration(step.start)} to ${duration(step.end)}`, step.calls > 1 && `, in ${count(step.calls)} calls`),
      step.notes.map((text) => note(text)),
      h("div", { class: "tensors" }, step.tensors.map(tensor)));
  }));
  markGraph((name) => (hasFailed(name) ? "failed" : steps.some((step) => step.name === name) ? "ran" : "skipped"));
}

const cut = (text) => (text.length > maxShown ? `${text.slice(0, maxShown)} …` : text);

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(body, fields) {
  const url = new URL(`predict/${encodeURIComponent(ensemble.name)}`, location.href).href;
  const credential = key.get() && ` -H "Authorization: Bearer $KEY"`;
  const field = ({ name, file, text }) => (file ? `-F ${quote(`${name}=@"${file.replace(/["\\]/g, "\\$&")}"`)}` : `--form-string ${quote(`${name}=${text}`)}`);
  const data = fields.some(({ file }) => file) ? fields.map(field).join(" ") : `-d ${body.length > maxShown ? "@request.json" : quote(body)}`;
  return `curl ${quote(url)}${credential} ${data}`;
}

function showAnswer(result, streamed) {
  const lookups = result.hits + result.misses;
  update($("#took"), [duration(result.took), lookups > 0 && `${result.hits} of ${lookups} from the cache`].filter(Boolean).join(" · "));
  showWaterfall(result);
  if (result.error) throw new Error(result.error);
  // The responses of a decoupled model come only as pieces.
  const piecesOnly = [...streamed].filter(([name]) => !result.outputs.some((output) => output.name === name));
  const nodes = [...result.outputs.map(tensor), ...piecesOnly.map(([, node]) => node), ...result.notes.map((text) => note(text))];
  $("#answer").replaceChildren(...(nodes.length ? nodes : [note("Every output is absent.")]));
  update($("#reply"), cut(result.reply));
}

async function run() {
  running?.abort();
  const mine = (running = new AbortController());
  const streamed = new Map();
  function onPiece(piece) {
    for (const [name, value] of Object.entries(piece)) {
      if (!streamed.has(name)) {
        streamed.set(name, tensor({ name, values: [{ type: "in pieces", text: "" }] }));
        $("#answer").append(streamed.get(name));
      }
      streamed.get(name).querySelector("pre").append(typeof value === "string" ? value : `${JSON.stringify(value)} `);
    }
  }
  busy(true);
  markGraph(() => "");
  for (const id of ["#answer", "#reply", "#curl"]) update($(id));
  update($("#took"), "running");
  $("#result").hidden = false;
  $("#trace").hidden = true;
  try {
    const { body, fields } = await form.read();
    update($("#curl"), curl(body, fields));
    const headers = { "Content-Type": "application/json", ...($("#fresh input").checked && { "Cache-Control": "no-store" }) };
    showAnswer(await attempt(ensemble.name, { body, headers, signal: mine.signal }, onPiece), streamed);
  } catch (error) {
    if (running !== mine) return;
    if ($("#trace").hidden) update($("#took"));
    $("#answer").append(mine.signal.aborted ? note("Stopped.") : note(error.message, "bad"));
  }
  busy(false);
}

$("#try").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
$("#try").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("#try").requestSubmit();
});
$("#stop").addEventListener("click", () => running.abort());
