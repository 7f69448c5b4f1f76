# Ensembles that take whatever fits their types, for every route that the OpenAPI document can have.
version: 1
default: two words
ensembles:
  two words:
    inputs: {text: string}
    outputs: {text: text}
  mixed:
    inputs: {x: "fp32[-1,2]", n: {type: uint8, default: 3}, data: {type: bytes, optional: true}}
    outputs: {x: x, n: n, data: data}
  file:
    inputs: {data: bytes}
    outputs: {data: data}
  embed:
    inputs: {text: string, vector: {type: "fp32[2]", default: [3, 4]}}
    outputs: {embedding: vector}
  score:
    inputs: {query: string, text: string, score: {type: fp32, default: 1}}
    outputs: {score: score}
