# The repository beside this file is written for Triton: Python around a TensorRT engine, all padded to 128 tokens.
# This overlay serves it on a CPU with neither, so the repository needs no more than its configs.
#
#   tutti run configs/examples/overlay/tutti.yaml --text "Where is my refund?"
version: 1
repository:
  path: models
  models:
    tokens:
      kind: tokenize
      tokenizer: hf://sentence-transformers/all-MiniLM-L6-v2
      inputs: {text: SENTENCE}
      outputs: {IDS: input_ids, MASK: attention_mask}
    encoder:
      kind: transformer
      model: hf://sentence-transformers/all-MiniLM-L6-v2
      inputs: {input_ids: ids, attention_mask: mask}
      outputs: {states: last_hidden_state}      # nothing reads its other output, so that stays unbound
    vector:
      kind: pool
      mode: mean
      normalize: true
      inputs: {last_hidden_state: STATES, attention_mask: MASK}
      outputs: {VECTOR: embedding}
