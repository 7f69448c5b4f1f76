# The demo's encoder inside the gateway. The gpu profile serves this, and fill pulls the files that it names.
version: 1
ensembles:
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json", max_length: 256}
      - {name: encoder, kind: onnx, model: "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", device: "${DEVICE:-cpu}"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
