// Polls the server, and keeps the page on the ensemble that the address names.

import { get, key } from "./api.js";
import { showDisplays } from "./displays.js";
import { $, h, update } from "./dom.js";
import { drawGraph } from "./graph.js";
import { showLive } from "./live.js";
import { showModels } from "./models.js";
import { openStep, showForm } from "./trial.js";

const pollMillis = 1000;

let shown = {}; // the ensemble on the page, and the config that it came from
let fallback = ""; // the one to show if the address names none
let turn = 0; // a refresh gives up once a later one has begun
let timer;

function chosen() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return "";
  }
}

function health(text, mood) {
  update($("#health"), text);
  $("#health").className = `pill ${mood}`;
  $("#app").classList.toggle("stale", mood !== "good");
}

function notice(node, text) {
  node.hidden = !text;
  update(node.querySelector("pre") ?? node, text ?? "");
}

const clock = (millis) => new Date(millis).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

function showServers(pools = []) {
  $("#triton").hidden = !pools.length;
  const moods = { ready: "good", ejected: "bad" };
  const rows = pools.flatMap((pool) =>
    pool.servers.map((server) =>
      h("div", { class: "server" },
        h("span", { class: `pill ${server.up ? "good" : "bad"}` }, server.up ? "up" : "down"),
        h("code", {}, server.address),
        h("span", { class: "faint" }, `pool ${pool.name}`, server.up && ` · ${server.calls} calls under way · ${server.roundTrip} ms away`),
        h("div", {}, server.error, server.models.map((model) =>
          h("span", { class: `pill ${moods[model.state] ?? ""}` }, `${model.name} v${model.version}`, model.state !== "ready" && `: ${model.state}`))))));
  update($("#servers"), ...rows);
}

function showEnsemble(ensemble) {
  document.title = `${ensemble.name} · tutti`;
  update($("#name"), ensemble.name);
  update($("#signature"), ensemble.signature.slice(ensemble.name.length).replace(") -> ", ") → "));
  drawGraph(ensemble, openStep);
  showForm(ensemble);
}

async function load(current) {
  let name = chosen() || fallback;
  let status = await get("status", name);
  const names = status.ensembles.map((ensemble) => ensemble.name);
  if (names.length && !names.includes(name)) {
    name = fallback = names.includes(status.default) ? status.default : names[0];
    status = await get("status", name);
  }
  const changed = names.length && (shown.name !== name || shown.since !== status.since);
  const ensemble = changed && (await get("ensemble", name));
  if (!current()) return;
  if (ensemble) showEnsemble(ensemble);
  shown = { name, since: status.since };

  health("serving", "good");
  $("#app").hidden = false;
  $("#ensemble").hidden = !names.length;
  $("#empty").hidden = names.length > 0;
  update($("#generation"), `config ${status.generation}, since ${clock(status.since)}`);
  notice($("#reload"), status.reload?.error);
  if (status.reload) update($("#reload strong"), `A reload was refused on ${clock(status.reload.at)}. The config before it still serves.`);
  notice($("#warnings"), status.warnings);
  notice($("#pending"), status.ensembles.find((e) => e.name === name)?.pending);
  showLive(status, name);
  showModels(status.demand);
  showServers(status.pools);
  await showDisplays(status, name, current);
}

function askForKey(why) {
  update($("#refusal"), why);
  $("#unlock").hidden = false;
  $("#key").focus();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const current = () => mine === turn;
  try {
    await load(current);
  } catch (error) {
    if (!current()) return;
    if (error.status === 401 || error.status === 403) {
      health("locked", "");
      $("#app").hidden = true;
      askForKey(`The server says: ${error.message}`);
      return;
    }
    health(error.status ? error.message : "not reachable", error.status === 503 ? "" : "bad");
  }
  if (current() && !document.hidden) timer = setTimeout(refresh, pollMillis);
}

$("#unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = $("#key").value.trim();
  if (/[^ -~]/.test(text)) return askForKey("A key has only ASCII letters, digits and signs.");
  key.set(text);
  $("#key").value = "";
  $("#unlock").hidden = true;
  refresh();
});
$("#change-key").addEventListener("click", () => {
  if ($("#unlock").hidden || $("#app").hidden) askForKey(key.get() ? "Leave it empty to forget the present one." : "");
  else $("#unlock").hidden = true;
});

// The link that the server prints has its token, which must not stay in the address bar or the history.
const token = new URLSearchParams(location.search).get("token");
if (token) {
  key.set(token);
  history.replaceState(null, "", location.pathname + location.hash);
}
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
