# Cuts a long document into overlapping windows, and gives each one's embedding with its place in the text.
#   tutti serve configs/examples/documents.yaml
#   curl --data-binary @README.md -H 'Content-Type: text/plain' localhost:8000/predict
version: 1
cache: {redis: "${REDIS_URL:-}", ttl: 720h}   # with no Redis, answers last only as long as the process
ensembles:
  documents:
    cache: true
    inputs: {text: string}
    steps:
      - {name: window, kind: windows, tokenizer: "hf://sentence-transformers/all-MiniLM-L6-v2", max_length: 128, overlap: 16}
      - {name: encoder, kind: transformer, model: "hf://sentence-transformers/all-MiniLM-L6-v2"}   # once for each window
      - {name: vector, kind: pool, normalize: true}
      - {name: all, kind: gather, inputs: {embeddings: vector.embedding, starts: window.start, ends: window.end}}
    outputs: {embeddings: all.embeddings, starts: all.starts, ends: all.ends}
