package onnx_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/pool"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

// saveApart moves each of a model's tensors to a file of its own beside it: table, and shift, which is a Constant within an If.
const saveApart = `import sys, numpy, onnx
m = onnx.load(sys.argv[1])
m.graph.initializer.append(onnx.numpy_helper.from_array(numpy.arange(10, dtype="float32").reshape(5, 2), "table"))
branch = next(n for n in m.graph.node if n.op_type == "If").attribute[0].g
branch.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(numpy.float32([100, 200]), "shift"))
onnx.save(m, sys.argv[1], save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0, convert_attribute=True)`

// encoderWithWeights returns the folder of a model whose weights are in the files table and shift.
func encoderWithWeights(t *testing.T) string {
	t.Helper()
	model := testenv.ONNX(t, `g (int64[batch,T] input_ids, int64[batch,T] attention_mask, float[5,2] table)
		=> (float[batch,T,2] last_hidden_state) <bool yes = {1}> {
		by = If(yes) <then_branch = a () => (float[2] s) { s = Constant<value = float[2] {0, 0}>() },
			else_branch = b () => (float[2] s) { s = Constant<value = float[2] {0, 0}>() }>
		found = Gather(table, input_ids)  last_hidden_state = Add(found, by) }`)
	testenv.Python(t, nil, "-c", saveApart, model)
	return filepath.Dir(model)
}

// linkFiles copies each file of a model into a new folder, to the path that stored gives, and links to it from view.
// It returns the path of the model in view.
func linkFiles(t *testing.T, from, view string, stored map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, place := range stored {
		file := filepath.Join(root, place)
		link := filepath.Join(root, view, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.MkdirAll(filepath.Dir(link), 0o700),
			os.WriteFile(file, testenv.Read(t, filepath.Join(from, name)), 0o600))
		if file != link {
			err = errors.Join(err, os.Symlink(file, link))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(root, view, "model.onnx")
}

const letters = `{"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {"type": "WordPiece", "unk_token": "?",
	"continuing_subword_prefix": "##", "max_input_chars_per_word": 9, "vocab": {"[PAD]": 0, "?": 1, "a": 2, "b": 3, "c": 4}}}`

const pooling = `{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {y: p.embedding}, steps: [
	{name: t, kind: tokenize, tokenizer: %q}, {name: m, kind: onnx, model: %q%s}, {name: p, kind: pool, mode: mean}]}}}`

func TestExternalWeightsBehindLinks(t *testing.T) {
	const snapshot = "models--a--b/snapshots/c/onnx"
	from := encoderWithWeights(t)
	tokenizer := testenv.File(t, "tokenizer.json", letters)
	linkedFolder := filepath.Join(t.TempDir(), "current")
	if err := os.Symlink(from, linkedFolder); err != nil {
		t.Fatal(err)
	}
	for name, model := range map[string]string{
		"the hub's cache": linkFiles(t, from, snapshot, map[string]string{
			"model.onnx": "models--a--b/blobs/1", "table": "models--a--b/blobs/2", "shift": "models--a--b/blobs/3",
		}),
		"the hub's shared store": linkFiles(t, from, snapshot, map[string]string{
			"model.onnx": "blobs/aa/1", "table": "blobs/bb/2", "shift": "models--a--b/blobs/3",
		}),
		"a Kubernetes volume": linkFiles(t, from, "volume", map[string]string{
			"model.onnx": "volume/..2027/model.onnx", "table": "volume/..2027/table", "shift": "volume/..2027/shift",
		}),
		"a folder of links":  linkFiles(t, from, "view", map[string]string{"model.onnx": "all/1", "table": "all/2", "shift": "view/shift"}),
		"a link to a folder": filepath.Join(linkedFolder, "model.onnx"),
	} {
		t.Run(name, func(t *testing.T) {
			rt := onnx.NewRuntime(2, nil)
			for _, keys := range []string{"", ", rewrite: false"} {
				plan := dagtest.Open(t, fmt.Sprintf(pooling, tokenizer, model, keys), onnx.Kind(rt), tokenize.Kind, pool.Kind)
				dagtest.Expect(t, plan, `{"text": ["a b", "c"]}`, `{"y": [[105,206], [108,209]]}`)
			}
			// The table is an input with a default too.
			inputs := `input_ids: "int64[-1]", attention_mask: "int64[-1]", table: {type: "fp32[5,2]", optional: true}`
			plan := dagtest.Open(t, config(model, inputs, "", "y: m.last_hidden_state"), onnx.Kind(rt))
			dagtest.Expect(t, plan, `{"input_ids": [1], "attention_mask": [1]}`, `{"y": [[102,203]]}`)
		})
	}
}

func TestWeightsThatLinkOutOfTheModelsFolderAreRefused(t *testing.T) {
	stored := map[string]string{"model.onnx": "m/model.onnx", "table": "other/t", "shift": "m/shift"}
	model := linkFiles(t, encoderWithWeights(t), "m", stored)
	_, err := dagtest.Load(t, config(model, `input_ids: "int64[-1]", attention_mask: "int64[-1]"`, "", "y: m.last_hidden_state"), kind)
	dagtest.ExpectError(t, err, `the weights "table" are a link to`, "outside the model's folder")
}
