version: 1
cache:
  redis: redis://tutti-redis:6379
  ttl: 1h
ensembles:
  embed:
    cache: true
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json", max_length: 256}
      - {name: encoder, kind: onnx, model: "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
