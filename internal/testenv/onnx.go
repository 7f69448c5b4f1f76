package testenv

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// assemble is a Python program that answers each line, a graph as a JSON string, with a model or a fault.
const assemble = `
import base64, json, sys, onnx.parser
for line in sys.stdin:
    try:
        reply = {"model": base64.b64encode(onnx.parser.parse_model(json.loads(line)).SerializeToString()).decode()}
    except Exception as fault:
        reply = {"fault": repr(fault)}
    print(json.dumps(reply), flush=True)
`

// assembler is one Python for all models, since each start takes most of a second.
// The process ends when its input closes, and so with the tests.
var assembler struct {
	sync.Mutex
	graphs *json.Encoder
	models *json.Decoder
}

// ONNX builds a model from a graph in ONNX's text syntax, and returns the path of its file.
func ONNX(t testing.TB, graph string) string {
	t.Helper()
	if !strings.HasPrefix(strings.TrimSpace(graph), "<") {
		graph = `<ir_version: 9, opset_import: ["" : 19]>` + graph
	}
	assembler.Lock()
	defer assembler.Unlock()
	if assembler.graphs == nil {
		cmd := exec.Command(interpreter(t), "-B", "-c", assemble)
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		assembler.graphs = json.NewEncoder(in)
		assembler.models = json.NewDecoder(out)
	}

	var reply struct {
		Model []byte
		Fault string
	}
	err := errors.Join(assembler.graphs.Encode(graph), assembler.models.Decode(&reply))
	if err != nil || reply.Fault != "" {
		t.Fatalf("onnx.parser: %v %s", err, reply.Fault)
	}
	return File(t, "model.onnx", string(reply.Model))
}
