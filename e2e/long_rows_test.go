package e2e_test

import (
	bytecodec "encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func (s *server) peakResident(t *testing.T) uint64 {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the peak of memory is read from Linux's /proc")
	}
	process, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	state, err := process.NewStatus()
	if err != nil {
		t.Fatal(err)
	}
	return state.VmHWM
}

// lengthened copies one of the transformer kind's tiny models, with room for so many positions.
func lengthened(t *testing.T, model string, positions int) string {
	t.Helper()
	source := filepath.Join("..", "backends", "transformer", "testdata", model)
	var config map[string]any
	if err := json.Unmarshal(testenv.Read(t, filepath.Join(source, "config.json")), &config); err != nil {
		t.Fatal(err)
	}
	config["max_position_embeddings"] = positions
	text, _ := json.Marshal(config)
	weights := withPositions(t, testenv.Read(t, filepath.Join(source, "model.safetensors")), positions)
	return writeFolder(t, map[string]string{"config.json": string(text), "model.safetensors": string(weights)})
}

// withPositions returns a safetensors file whose table of positions, if it has one, is repeated up to so many rows.
func withPositions(t *testing.T, file []byte, positions int) []byte {
	t.Helper()
	type entry struct {
		Type    string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets []int  `json:"data_offsets"`
	}
	end := 8 + bytecodec.LittleEndian.Uint64(file)
	var header map[string]entry
	if err := json.Unmarshal(file[8:end], &header); err != nil {
		t.Fatal(err)
	}
	delete(header, "__metadata__")

	var data []byte
	for name, e := range header {
		values := file[end:][e.Offsets[0]:e.Offsets[1]]
		for table, rows := range map[string]int{"position_embeddings.weight": positions, "embed_positions.weight": positions + 2} {
			if strings.HasSuffix(name, table) {
				values = slices.Repeat(values, rows)[:len(values)/e.Shape[0]*rows]
				e.Shape[0] = rows
			}
		}
		copy(e.Offsets, []int{len(data), len(data) + len(values)})
		data = append(data, values...)
	}
	text, _ := json.Marshal(header)
	return slices.Concat(bytecodec.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data)
}

// classifierOfIDs returns a config with an ensemble for each precision, named after it.
func classifierOfIDs(t *testing.T, folder string, precisions ...string) string {
	t.Helper()
	config := "version: 1\nensembles:\n"
	for _, precision := range precisions {
		config += fmt.Sprintf(`
  %[1]s:
    inputs: {input_ids: "int64[-1]", attention_mask: "int64[-1]"}
    steps: [{name: m, kind: transformer, model: %[2]q, device: cpu, precision: %[1]s}]
    outputs: {logits: m.logits}`, precision, folder)
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func rowOfIDs(tokens int) string {
	ids := make([]int, tokens)
	for i := range ids {
		ids[i] = 5 + i*i/7%11
	}
	ids[tokens-1] = 2 // which BART must end with
	row, _ := json.Marshal(map[string][]int{"input_ids": ids, "attention_mask": slices.Repeat([]int{1}, tokens)})
	return string(row)
}

func TestALongRowHoldsNoMatrixOfScores(t *testing.T) {
	const (
		tokens        = 8192
		oneHeadScores = 4 * tokens * tokens
	)
	for _, model := range []string{"xlm-roberta", "modernbert", "nomic", "gte", "llama", "qwen3", "gemma3", "bart"} {
		t.Run(model, func(t *testing.T) {
			s := serve(t, classifierOfIDs(t, lengthened(t, model+"-sequence", tokens+2), "fp32", "auto"))
			before := s.peakResident(t)
			exact := s.ask(t, "POST", "/predict/fp32", rowOfIDs(tokens))
			exact.expect(t, http.StatusOK)
			if fast := s.ask(t, "POST", "/predict/auto", rowOfIDs(tokens)); !dagtest.Similar(fast.body, exact.body, 3e-3) {
				t.Errorf("auto gives %s, and fp32 %s", fast.body, exact.body)
			}
			if grown := s.peakResident(t) - before; grown > oneHeadScores/2 {
				t.Errorf("the process grew by %d MiB", grown>>20)
			}
		})
	}
}

func TestARowWhoseCallCannotFitIsRefused(t *testing.T) {
	s := serve(t, classifierOfIDs(t, lengthened(t, "llama-sequence", 1<<16), "fp32"), "--max-memory", "256MiB")
	s.ask(t, "POST", "/predict/fp32", rowOfIDs(1<<16)).expect(t, http.StatusRequestEntityTooLarge, "memory")
	s.ask(t, "POST", "/predict/fp32", rowOfIDs(2000)).expect(t, http.StatusOK)
}
