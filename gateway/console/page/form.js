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

function inputField(input) {
  const box = h("textarea", { rows: 2, spellcheck: "false", placeholder: isText(input) ? "Type a text" : `JSON, such as ${example(input)}` });
  const file = isText(input) && input.dtype === "bytes" && h("input", { type: "file", "aria-label": `A file for ${input.name}` });
  const title = h("span", {}, h("code", {}, input.name), h("span", { class: "faint" }, ` ${input.type}`, input.optional && ", optional"));

  async function read() {
    const chosen = file && file.files[0];
    if (!chosen && !box.value && (input.optional || !isText(input))) return "";
    if (file) return `{"b64": "${base64(chosen ? new Uint8Array(await chosen.arrayBuffer()) : new TextEncoder().encode(box.value))}"}`;
    if (isText(input)) return JSON.stringify(box.value);
    if (!isJSON(box.value)) throw new Error(`${input.name} needs JSON, such as ${example(input)}`);
    return box.value.trim();
  }
  return { name: input.name, node: h("div", {}, h("label", {}, title, box), file), read };
}

function parameterField(name) {
  const box = h("input", { spellcheck: "false" });
  const read = () => (!box.value || isJSON(box.value) ? box.value : JSON.stringify(box.value));
  return { name, node: h("label", {}, h("code", {}, name), box), read };
}

// newForm returns the nodes of an ensemble's fields, and a function that reads a request from them.
export function newForm(ensemble) {
  const inputs = ensemble.inputs.map(inputField);
  const parameters = ensemble.parameters.map(parameterField);
  const nodes = inputs.map((field) => field.node);
  if (parameters.length) {
    nodes.push(h("details", {}, h("summary", {}, "Parameters"), h("div", { class: "parameters" }, parameters.map((field) => field.node))));
  }
  async function read() {
    const given = object(parameters.map((field) => [field.name, field.read()]));
    const values = await Promise.all(inputs.map(async (field) => [field.name, await field.read()]));
    return object([...values, ["_parameters", given !== "{}" && given]]);
  }
  return { nodes, read };
}
