version: 1
ensembles:
  greeting:
    inputs: {name: string}
    steps:
      - {name: words, kind: template, template: "hello, {{name}}"}
      - {name: loud, kind: shout, marks: 2}
    outputs: {text: loud.text}
