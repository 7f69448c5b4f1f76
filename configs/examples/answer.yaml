# Embeds a question, picks the nearest of the passages that came with it, and writes an answer from that one.
#   tutti serve configs/examples/answer.yaml
#   curl -d '{"question": "When does the ferry leave?", "passages": ["Bread costs two euros.", "The ferry leaves at noon."]}' localhost:8000/predict
version: 1
default: answer
ensembles:
  embed:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://sentence-transformers/all-MiniLM-L6-v2", max_length: 256}
      - {name: encoder, kind: transformer, model: "hf://sentence-transformers/all-MiniLM-L6-v2"}
      - {name: vector, kind: pool, normalize: true}
    outputs: {embedding: vector.embedding}
  answer:
    inputs: {question: string, passages: "string[-1]"}
    steps:
      - {name: asked, kind: ensemble, ensemble: embed, inputs: {text: question}}
      - {name: each, kind: split, inputs: {passage: passages}}
      - {name: offered, kind: ensemble, ensemble: embed, inputs: {text: each.passage}}   # once for each passage
      - {name: match, kind: similarity, inputs: {a: asked.embedding, b: offered.embedding}}
      - {name: nearest, kind: gather, mode: best, inputs: {score: match.score, passage: each.passage}}
      # The question comes first, so that a long passage is what gets cut.
      - {name: prompt, kind: template, template: "Answer the question from the context. Question: {{question}} Context: {{nearest.passage}}"}
      - {name: tokens, kind: tokenize, tokenizer: "hf://google/flan-t5-small"}
      - {name: model, kind: generate, model: "hf://google/flan-t5-small", max_new_tokens: 64}
      - {name: written, kind: detokenize, tokenizer: "hf://google/flan-t5-small"}
    outputs: {answer: written.text, passage: nearest.passage, score: nearest.score}
