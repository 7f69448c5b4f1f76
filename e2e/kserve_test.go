package e2e_test

import (
	"net"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// runClients runs groups of checks with NVIDIA's Python clients, and expects so many to pass.
func runClients(t *testing.T, http, grpc string, checks int, groups ...string) {
	t.Helper()
	args := append([]string{"testdata/triton_clients.py", strings.TrimPrefix(http, "http://"), grpc}, groups...)
	if passed := strings.Fields(string(testenv.TritonPython(t, nil, args...))); len(passed) != checks {
		t.Errorf("expected %d checks, but these ran: %v", checks, passed)
	}
}

const commonChecks, ensembleChecks, remoteChecks = 9, 3, 3

func TestTritonClientsCallEnsembles(t *testing.T) {
	testenv.Hub(t, minilm+"tokenizer.json")
	s := serve(t, "--max-rows", "64", testenv.File(t, "tutti.yaml", `
version: 1
ensembles:
  echo:
    inputs: {text: bytes}
    steps: [{name: copy, kind: reshape, shape: [], inputs: {input: text}}]
    outputs: {echo: copy.output}
  double:
    inputs: {x: "fp32[-1]"}
    steps: [{name: twice, kind: expr, expr: 2 * x}, {name: total, kind: expr, expr: sum(x)}]
    outputs: {y: twice.output, sum: total.output}
  sparse:
    inputs: {x: "fp32[-1]"}
    steps: [{name: size, kind: expr, expr: len(x), when: len(x) > 0}]
    outputs: {same: x, count: size.output}
  tokens:
    inputs: {text: string}
    steps: [{name: t, kind: tokenize, tokenizer: "`+minilm+`tokenizer.json", max_length: 5}]
    outputs: {ids: t.input_ids, mask: t.attention_mask}
`))
	runClients(t, s.url, s.grpc, commonChecks+ensembleChecks, "common", "ensemble")
}

func TestTritonClientsCallTheFleet(t *testing.T) {
	triton := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo", "double", "total", "image")...)
	t.Run("Triton itself", func(t *testing.T) {
		runClients(t, triton.HTTP, triton.GRPC, commonChecks+remoteChecks, "common", "remote")
	})
}

func TestTakenGRPCPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	r := tutti(t, "", "serve", "--http", "127.0.0.1:0", "--grpc", taken.Addr().String())
	if expectParts(t, r.stderr, "choose another address with --grpc"); r.code != 1 {
		t.Errorf("exit %d", r.code)
	}
}
