# A small model answers the clear cases, and only the doubtful rows reach one that is five times its size.
#   tutti run configs/examples/cascade.yaml --text 'It still has not turned up'
version: 1
default: triage
ensembles:
  small:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://sentence-transformers/all-MiniLM-L6-v2", max_length: 256}
      - {name: encoder, kind: transformer, model: "hf://sentence-transformers/all-MiniLM-L6-v2"}
      - {name: vector, kind: pool}
    outputs: {embedding: vector.embedding}
  large:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://sentence-transformers/all-mpnet-base-v2", max_length: 384}
      - {name: encoder, kind: transformer, model: "hf://sentence-transformers/all-mpnet-base-v2"}
      - {name: vector, kind: pool}
    outputs: {embedding: vector.embedding}
  triage:
    expose: true      # a request may ask for any step's output
    inputs: {text: string}
    steps:
      - {name: glance, kind: ensemble, ensemble: small}
      - name: first
        kind: nearest
        embedder: small
        labels: &labels
          billing: [I was charged twice, Where is my refund?]
          login: [I forgot my password, My account is locked]
          delivery: [My package has not arrived, The parcel went to the wrong address]
      - {name: study, kind: ensemble, ensemble: large, when: first.score < 0.5}
      - {name: second, kind: nearest, embedder: large, labels: *labels}   # skips the rows that study skipped
    outputs:
      label: [second.label, first.label]      # for each row, the first that is there
      first_score: first.score
      second_score: second.score
