# Static embeddings answer the clear cases in microseconds, and only the doubtful rows reach a transformer.
#   tutti run configs/examples/static-cascade.yaml --text 'It still has not turned up'
version: 1
default: triage
ensembles:
  quick:
    inputs: {text: string}
    steps:
      # Any model2vec model will do, from the hub or in a folder.
      - {name: vector, kind: static, model: "${STATIC_MODEL:-hf://minishlab/potion-base-8M}"}
    outputs: {embedding: vector.embedding}
  careful:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://sentence-transformers/all-MiniLM-L6-v2", max_length: 256}
      - {name: encoder, kind: transformer, model: "hf://sentence-transformers/all-MiniLM-L6-v2"}
      - {name: vector, kind: pool}
    outputs: {embedding: vector.embedding}
  triage:
    inputs: {text: string}
    steps:
      - {name: glance, kind: ensemble, ensemble: quick}
      - name: first
        kind: nearest
        embedder: quick
        on_error: skip      # a text with no known token has a vector of zeros, which is near to nothing
        labels: &labels
          billing: [I was charged twice, Where is my refund?, The amount on my invoice is wrong, My payment was declined]
          login: [I forgot my password, My account is locked, I cannot sign in, The verification code does not work]
          delivery: [My package has not arrived, The parcel went to the wrong address, Shipping is late, Where is the courier?]
      - {name: study, kind: ensemble, ensemble: careful, when: (first.score ?? 0) < 0.5}
      - {name: second, kind: nearest, embedder: careful, labels: *labels}
    outputs:
      label: [second.label, first.label]
      first_score: first.score
      second_score: second.score
