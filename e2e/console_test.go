package e2e_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// markup would run a script if the page took it for HTML.
const markup = `<img src=x onerror=alert(1)>`

const consoleConfig = `
version: 1
default: triage
triton:
  gpu: {servers: [%q]}
ensembles:
  embed:` + embedder + `
    outputs: {embedding: vector.embedding}
  triage:
    cache: true
    inputs: {text: string}
    steps:
      - {name: query, kind: ensemble, ensemble: embed}
      - {name: intent, kind: nearest, embedder: embed, labels: {billing: [I was charged twice], login: [I forgot my password]}}
      - {name: doubt, kind: template, template: "unsure of {{text}}", when: intent.score < 0.4}
    outputs: {label: [doubt.text, intent.label], score: intent.score}
  numbers:
    inputs: {x: "int64[-1]", data: {type: bytes, optional: true}}
    steps: [{name: "` + markup + `", kind: reshape, shape: [2], inputs: {input: x}}]
    outputs: {pair: "` + markup + `.output", data: data}
  photo:
    inputs: {image: bytes}
    steps:
      - {name: read, kind: decode_image}
      - {name: small, kind: resize_image, width: 300}
      - {name: ruled, kind: draw_cells, columns: 3, rows: 2}
      - {name: file, kind: encode_image}
    outputs: {image: file.image, size: read.size}
  count:
    inputs: {n: "int32[1]"}
    steps: [{name: model, kind: triton, model: count}]
    outputs: {i: model.i}
`

const consoleAccess = `
version: 1
keys:
  - {name: operator, key: operator-0123456789abcdef, ensembles: ["*"], rights: [admin, debug]}
  - {name: caller, key: caller-0123456789abcdef, ensembles: ["*"]}
`

func TestTheConsoleInChromium(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "chromium is not on PATH")
	}
	needMiniLM(t)
	triton := testenv.Triton(t, testenv.TritonModels(), testenv.Load("count")...)
	config := testenv.File(t, "tutti.yaml", fmt.Sprintf(consoleConfig, triton.URLs()["grpc"]))
	s := serve(t, config, "--access", testenv.File(t, "access.yaml", consoleAccess))
	passed := strings.Fields(string(testenv.Python(t, nil, "testdata/console.py",
		chromium, s.url, config, markup, testenv.Photo(t, "chelsea.png"))))
	if len(passed) != 11 {
		t.Errorf("these checks ran: %v", passed)
	}
}

func TestTheConsolesLinkInChromium(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "chromium is not on PATH")
	}
	s, link := serveWithLink(t, testenv.File(t, "c.yaml", guardedConfig))
	if said := string(testenv.Python(t, nil, "testdata/console_link.py", chromium, s.url, link.String())); said != "passed\n" {
		t.Errorf("the script said %q", said)
	}
}
