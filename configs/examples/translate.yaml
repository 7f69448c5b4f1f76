# Translates English with a prompt template, into German unless the request names French or Romanian.
#   tutti serve configs/examples/translate.yaml
#   curl -d 'The house is small.' localhost:8000/predict
#   curl -N -H 'Accept: text/event-stream' -d '{"text": "The house is small.", "language": "French"}' localhost:8000/predict
version: 1
ensembles:
  translate:
    cache: true   # greedy answers repeat, so they can be kept
    inputs:
      text: string
      language: {type: string, default: German}
    steps:
      - {name: prompt, kind: template, template: "translate English to {{language}}: {{text}}"}
      # Half a translation would pass for a whole one, so a text that is too long is refused.
      - {name: tokens, kind: tokenize, tokenizer: "hf://google-t5/t5-small", max_length: 256, overflow: refuse}
      - {name: model, kind: generate, model: "hf://google-t5/t5-small", max_new_tokens: 512}
      - {name: answer, kind: detokenize, tokenizer: "hf://google-t5/t5-small"}
    outputs: {translation: answer.text, finish_reason: model.finish_reason}
