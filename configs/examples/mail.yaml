# Sorts whole e-mails. Quoted replies are dropped, and of a long e-mail the window that is nearest to an example decides.
#   tutti run configs/examples/mail.yaml --format document --input inbox
version: 1
default: mail
ensembles:
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json", max_length: 256}
      - {name: encoder, kind: onnx, model: "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}
    outputs: {embedding: vector.embedding}
  mail:
    inputs: {text: string}
    steps:
      - {name: tidy, kind: clean, unify_line_ends: true, strip_control: true}
      - {name: own, kind: regex, mode: replace, with: "", pattern: '(?m)^(>.*|On .* wrote:|-+ ?Original Message(?s:.*))$'}
      - {name: window, kind: windows, tokenizer: "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json", max_length: 64, overlap: 16}
      - {name: query, kind: ensemble, ensemble: embed}   # once for each window
      - name: intent
        kind: nearest
        embedder: embed
        labels:
          billing: [I was charged twice, Where is my refund?]
          login: [I forgot my password, My account is locked]
          delivery: [My package has not arrived, The parcel went to the wrong address]
      - {name: best, kind: gather, mode: best, inputs: {label: intent.label, score: intent.score}}
    outputs: {label: best.label, score: best.score}      # null for an e-mail with no words of its own
