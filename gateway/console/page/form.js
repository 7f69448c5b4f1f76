// The fields of a request, and the JSON that they make. That is joined as text, since a browser's numbers lack 64 bits.

import { h } from "./dom.js";

const isText = (input) => ["string", "bytes"].includes(input.dtype) && input.shape.length === 0;

function example({ dtype, shape }) {
  const element = { string: "text", bytes: { b64: "" }, bool: true }[dtype] ?? 1;
  return JSON.stringify(shape.reduceRight((inner, size) => Array(size < 0 ? 2 : Math.min(size, 4)).fill(inner), element)).slice(0, 120);
}

function base64(bytes) {
  let text = "";
  for (let i = 0; i < bytes.length; i += 8192) text += String.fromCharCode(...bytes.subarray(i, i + 8192));
  return btoa(text);
}

function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const object = (entries) =>
  `{${entries.filter(([, json]) => json).map(([name, json]) => `${JSON.stringify(name)}: ${json}`).join(", ")}}`;

// filePicker returns a field that takes a chosen, dropped or pasted file in place of the box's text, and shows an image.
function filePicker(name, box) {
  const file = h("input", { type: "file", "aria-label": `A file for ${name}` });
  const clear = h("button", { type: "button", class: "quiet", hidden: "" }, "Clear");
  const shown = h("div", {});
  const node = h("div", { class: "picker" }, shown, h("div", { class: "actions" }, file, clear));

  async function show() {
    const chosen = file.files[0];
    box.hidden = Boolean(chosen);
    clear.hidden = !chosen;
    shown.replaceChildren();
    if (!/^image\/(jpeg|png|webp|gif|bmp)$/.test(chosen?.type)) return;
    const image = h("img", { src: `data:${chosen.type};base64,${base64(new Uint8Array(await chosen.arrayBuffer()))}`, alt: chosen.name });
    if (file.files[0] === chosen) shown.replaceChildren(image);
  }
  function take(event) {
    const { files } = event.dataTransfer ?? event.clipboardData;
    if (!files.length) return;
    event.preventDefault();
    file.files = files;
    show();
  }
  file.addEventListener("change", show);
  clear.addEventListener("click", () => {
    file.value = "";
    show();
  });
  for (const target of [box, node]) {
    target.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
    target.addEventListener("drop", take);
    target.addEventListener("paste", take);
  }
  return { node, chosen: () => file.files[0] };
}

function inputField(input) {
  const box = h("textarea", { rows: 2, spellcheck: "false", placeholder: isText(input) ? "Type a text" : `JSON, such as ${example(input)}` });
  const file = isText(input) && input.dtype === "bytes" && filePicker(input.name, box);
  if (file) box.placeholder = "Choose, drop or paste an image or another file, or type a text";
  const title = h("span", {}, h("code", {}, input.name), h("span", { class: "faint" }, ` ${input.type}`, input.optional && ", optional"));

  async function read() {
    const chosen = file && file.chosen();
    if (!chosen && !box.value && (input.optional || !isText(input))) return "";
    if (file) return `{"b64": "${base64(chosen ? new Uint8Array(await chosen.arrayBuffer()) : new TextEncoder().encode(box.value))}"}`;
    if (isText(input)) return JSON.stringify(box.value);
    if (!isJSON(box.value)) throw new Error(`${input.name} needs JSON, such as ${example(input)}`);
    return box.value.trim();
  }
  const asPart = () => ({ name: input.name, file: file && file.chosen()?.name, text: box.value });
  return { name: input.name, node: h("div", {}, h("label", {}, title, box), file && file.node), read, asPart };
}

function parameterField(name) {
  const box = h("input", { spellcheck: "false" });
  const read = () => (!box.value || isJSON(box.value) ? box.value : JSON.stringify(box.value));
  return { name, node: h("label", {}, h("code", {}, name), box), read };
}

// recordForm is that of a Konduit pipeline: a record in Data JSON, to which a file may be added under a key.
function recordForm() {
  const box = h("textarea", { rows: 3, spellcheck: "false", placeholder: `Data JSON, such as {"input": [[5.1, 3.5]]}` });
  const key = h("input", { spellcheck: "false", value: "image" });
  const file = filePicker("the record", h("textarea", {}));
  async function read() {
    const text = box.value.trim() || "{}";
    if (!isJSON(text) || !text.startsWith("{")) throw new Error("The record needs a JSON object");
    const chosen = file.chosen();
    if (!chosen) return { body: text, fields: [] };
    const data = base64(new Uint8Array(await chosen.arrayBuffer()));
    const value = chosen.type.startsWith("image/") ? `{"@ImageData": "${data}"}` : `{"@BytesBase64": "${data}"}`;
    const alone = !text.slice(1, -1).trim();
    const body = `${text.slice(0, -1)}${alone ? "" : ", "}${JSON.stringify(key.value)}: ${value}}`;
    return { body, fields: alone ? [{ name: key.value, file: chosen.name }] : [] };
  }
  return { nodes: [h("label", {}, "The record", box), h("div", {}, h("label", {}, "The key of a file to add", key), file.node)], read };
}

// newForm returns the nodes of an ensemble's fields, and a function that reads a request from them: as JSON, and as
// the fields of a multipart form.
export function newForm(ensemble) {
  if (ensemble.records) return recordForm();
  const inputs = ensemble.inputs.map(inputField);
  const parameters = ensemble.parameters.map(parameterField);
  const nodes = inputs.map((field) => field.node);
  if (parameters.length) {
    nodes.push(h("details", {}, h("summary", {}, "Parameters"), h("div", { class: "parameters" }, parameters.map((field) => field.node))));
  }
  async function read() {
    const given = object(parameters.map((field) => [field.name, field.read()]));
    const values = await Promise.all(inputs.map(async (field) => [field.name, await field.read()]));
    const fields = inputs.filter((_, i) => values[i][1]).map((field) => field.asPart());
    if (given !== "{}") fields.push({ name: "_parameters", text: given });
    return { body: object([...values, ["_parameters", given !== "{}" && given]]), fields };
  }
  return { nodes, read };
}
