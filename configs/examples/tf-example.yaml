# Wraps a text in a tf.train.Example for a model on Triton that parses it, and answers with the label as text.
# backends/triton/testdata/models/intent is such a model.
#   curl -d 'I was charged twice' localhost:8000/predict
version: 1
triton:
  models: {servers: ["${TRITON:-grpc://127.0.0.1:9001}"]}
ensembles:
  intent:
    inputs: {text: string}
    steps:
      - {name: example, kind: tf_example, features: {utterance: bytes}, inputs: {utterance: text}}
      - {name: model, kind: triton, pool: models, model: intent}
    outputs: {label: model.label}
