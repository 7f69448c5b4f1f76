# Tokenizes and pools here, and runs the encoder on two Triton servers. While neither can, it runs here.
#   curl -d 'I was charged twice' localhost:8000/predict
version: 1
triton:
  gpu:
    servers: ["${TRITON_A:-grpc://127.0.0.1:9001}", "${TRITON_B:-http://127.0.0.1:9100}"]
ensembles:
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json", max_length: 256}
      - name: encoder
        kind: triton
        pool: gpu
        model: encoder
        fallback: {onnx: "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
