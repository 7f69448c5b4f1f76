# Both gateways of the demo serve this. They tokenize and pool, Triton runs the encoder, and Redis holds the answers.
version: 1
default: triage
cache:
  redis: ${REDIS_URL}
  ttl: 1h
triton:
  encoders:
    servers: ["${TRITON_A}", "${TRITON_B}"]
ensembles:
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json", max_length: 256}
      - {name: encoder, kind: triton, pool: encoders, model: encoder}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
  triage:
    cache: true
    inputs: {text: string}
    steps:
      - {name: query, kind: ensemble, ensemble: embed}
      - name: intent
        kind: nearest
        embedder: embed
        labels:
          billing: [There is a charge on my card that I did not expect, "Where is my refund?", My payment was declined]
          login: [I forgot my password, My account is locked, I cannot sign in]
          delivery: [My package has not arrived, "Where is my order?", The parcel was sent to the wrong address]
    outputs:
      label: intent.label
      score: intent.score
