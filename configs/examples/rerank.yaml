# Scores each passage against a query with a cross-encoder, and gives the ten best.
#   tutti serve configs/examples/rerank.yaml
#   curl -d '{"query": "capital of France", "passages": ["Bread is baked.", "Paris is the capital."]}' localhost:8000/predict
version: 1
ensembles:
  rerank:
    inputs: {query: string, passages: "string[-1]"}
    steps:
      - {name: each, kind: split, inputs: {passage: passages}}
      - {name: tokens, kind: tokenize, tokenizer: "hf://cross-encoder/ms-marco-MiniLM-L6-v2", inputs: {text: query, text_pair: each.passage}}
      - {name: model, kind: transformer, model: "hf://cross-encoder/ms-marco-MiniLM-L6-v2"}
      - {name: all, kind: gather, mode: concat, inputs: {scores: model.logits}}
      - {name: best, kind: top_k, k: 10, inputs: {passages: passages}}
    outputs: {indexes: best.indexes, scores: best.scores, passages: best.passages}
