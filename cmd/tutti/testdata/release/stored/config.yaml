version: 1
default: label
cache: {redis: "${REDIS_URL}", ttl: 876000h, timeout: 30s, salt: s}
ensembles:
  embed:
    cache: true
    inputs: {text: string}
    steps:
      - {name: tidy, kind: clean, collapse_whitespace: true}
      - {name: tokens, kind: tokenize, tokenizer: vocab.txt, max_length: 6}
      - {name: encoder, kind: onnx, model: encoder.onnx, device: cpu}
      - {name: vector, kind: pool, mode: max}
    outputs: {embedding: vector.embedding, ids: tokens.input_ids}
  label:
    inputs: {text: string}
    steps:
      - {name: query, kind: ensemble, ensemble: embed, timeout: 1m, cache: true}
      - {name: best, kind: classify, labels: [a, b], activation: none, inputs: {logits: query.embedding}, cache: true}
      - {name: other, kind: constant, value: other, when: best.score < 0, on_error: skip, cache: true}
    outputs: {label: [other.output, best.label], score: best.score}
  words:
    cache: true
    inputs: {text: {type: string, default: none}}
    steps:
      - {name: found, kind: regex, mode: find_all, pattern: '\pL+'}
      - {name: each, kind: split, inputs: {word: found.matches}}
      - {name: size, kind: expr, expr: len(each.word)}
      - {name: all, kind: gather, inputs: {sizes: size.output}}
      - {name: line, kind: template, template: "{{all.sizes}}", join: "+"}
      - {name: example, kind: tf_example, features: {text: bytes}}
    outputs: {text: line.text, example: example.examples}
