# Ranks documents of any length against a query, each by its best window, and gives the ids of the ten best.
#   tutti serve configs/examples/rerank-documents.yaml
#   curl -d '{"query": "capital of France", "ids": ["a", "b"], "documents": ["Bread.", "Paris."]}' localhost:8000/predict
version: 1
ensembles:
  rerank:
    inputs: {query: string, ids: "string[-1]", documents: "string[-1]"}
    steps:
      - {name: each, kind: split, inputs: {id: ids, document: documents}}
      - name: window
        kind: windows
        tokenizer: "hf://cross-encoder/ms-marco-MiniLM-L6-v2"
        max_length: 256
        overlap: 32
        inputs: {text: query, text_pair: each.document}
      - {name: model, kind: transformer, model: "hf://cross-encoder/ms-marco-MiniLM-L6-v2"}
      - {name: document, kind: gather, mode: max, inputs: {logits: model.logits}}
      - {name: score, kind: expr, expr: "document.logits[0]"}
      # An empty document has no window, and is left out here. Its id is gathered too, so the others keep theirs.
      - {name: all, kind: gather, inputs: {ids: each.id, scores: score.output}}
      - {name: best, kind: top_k, k: 10, inputs: {ids: all.ids}}
    outputs: {ids: best.ids, scores: best.scores}
