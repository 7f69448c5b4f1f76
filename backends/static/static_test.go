package static_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/static"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// The tests in e2e hold the kinds to the libraries' recorded answers. These have a table that can be summed by eye.

// The median of the tokens' lengths is 3.
const tokenizerFile = `{"pre_tokenizer": {"type": "WhitespaceSplit"},
	"model": {"type": "WordLevel", "unk_token": "<?>", "vocab": {"<?>": 0, "one": 1, "två": 2, "three": 3}}}`

type stored struct {
	dtype  string
	shape  []int
	values any
}

var vectors = stored{"F32", []int{4, 2}, []float32{100, 100, 1, 0, 0, 2, 3, 4}}

// folder writes a model with some tensors, and some more files, whose names and contents alternate.
func folder(t *testing.T, tensors map[string]stored, files ...string) string {
	t.Helper()
	var data []byte
	header := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		start := len(data)
		data, _ = binary.Append(data, binary.LittleEndian, tensors[name].values)
		header[name] = map[string]any{"dtype": tensors[name].dtype, "shape": tensors[name].shape, "data_offsets": []int{start, len(data)}}
	}
	text, _ := json.Marshal(header)
	weights := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data)

	dir := t.TempDir()
	for file := range slices.Chunk(append([]string{"model.safetensors", string(weights), "tokenizer.json", tokenizerFile}, files...), 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func config(model, keys string) string {
	return fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {text: string}
    steps: [{name: s, kind: static, model: %q, %s}]
    outputs: {embedding: s.embedding}`, model, keys)
}

func example(text, embedding, note string) dagtest.Example {
	if note != "" {
		note = `, "_rows": [{"row": 0, "step": "s", "note": "truncated", "message": "` + note + `"}]`
	}
	return dagtest.Example{In: `{"text": "` + text + `"}`, Out: `{"embedding": ` + embedding + note + `}`}
}

func TestAsModel2Vec(t *testing.T) {
	model := folder(t, map[string]stored{"embeddings": vectors}, "config.json", `{"max_length": 4}`)
	dagtest.Run(t, dagtest.Case{Config: config(model, ""), Rows: []dagtest.Example{
		example("one två", "[0.5, 1]", ""),
		example("", "[0, 0]", ""),
		example("x one", "[1, 0]", ""),
		example("x x x x one", "[0, 0]", "cut from 5 tokens to 4"),
		example("två två  två", "[0, 2]", ""),
		example("två två  one three", "[0.33333, 1.33333]", "cut to 3 tokens"),
		example("två två   one", "[0, 2]", "cut to 3 tokens"),
	}}, static.Kind)

	plan := dagtest.Open(t, config(model, "max_length: 0, normalize: true"), static.Kind)
	long := example(strings.Repeat("one x ", 3000)+strings.Repeat("två ", 2000), "[0.6, 0.8]", "")
	dagtest.Expect(t, plan, long.In, long.Out)
}

func TestAsSentenceTransformers(t *testing.T) {
	model := folder(t, map[string]stored{"embedding.weight": vectors})
	dagtest.Run(t, dagtest.Case{Config: config(model, ""), Rows: []dagtest.Example{
		example("x one", "[50.5, 50]", ""),
		example(strings.Repeat("one ", 1024)+strings.Repeat("three ", 1024), "[2, 2]", ""),
		example("", "[0, 0]", ""),
	}}, static.Kind)
}

func TestAStepByHandFollowsNormalizeAndRefusesOtherModules(t *testing.T) {
	model := folder(t, map[string]stored{"embedding.weight": vectors}, "modules.json",
		`[{"path": "", "type": "sentence_transformers.models.StaticEmbedding"},
		{"path": "1", "type": "sentence_transformers.models.Normalize"}]`)
	dagtest.Expect(t, dagtest.Open(t, config(model, ""), static.Kind), `{"text": "three"}`, `{"embedding": [0.6, 0.8]}`)

	models := filepath.Join(testenv.Root(), "e2e", "testdata", "models")
	for name, want := range map[string]string{"static-sentence": "a Dense module", "st6-embedder": "use a transformer step"} {
		_, err := dagtest.Load(t, config(filepath.Join(models, name), ""), static.Kind)
		dagtest.ExpectError(t, err, want)
	}
}

func TestTablesThatDoNotFitAreRefused(t *testing.T) {
	mapping := func(rows ...int64) stored { return stored{"I64", []int{len(rows)}, rows} }
	for want, tensors := range map[string]map[string]stored{
		"no table of static embeddings":             {"weight": vectors},
		"has 3 rows, and the tokenizer has 4":       {"embeddings": {"F32", []int{3, 1}, []float32{1, 2, 3}}},
		"has shape [8]":                             {"embeddings": {"F32", []int{8}, vectors.values}},
		"has shape [4 0]":                           {"embeddings": {"F32", []int{4, 0}, []float32{}}},
		`is of type "U8"`:                           {"embeddings": {"U8", []int{4, 1}, []byte{1, 2, 3, 4}}},
		"does not match its 4 bytes":                {"embeddings": {"I8", []int{1 << 24, 1 << 16}, []byte{1, 2, 3, 4}}},
		"holds +Inf":                                {"embeddings": {"F64", []int{4, 1}, []float64{1, 2, 3, 1e300}}},
		`"mapping" has shape [2]`:                   {"embeddings": vectors, "mapping": mapping(0, 1)},
		`"weights" has shape [4 2]`:                 {"embeddings": vectors, "weights": vectors},
		"token 3 the row 4, and the table has 4 ro": {"embeddings": vectors, "mapping": mapping(0, 1, 2, 4)},
		"token 0 the row -1":                        {"embeddings": vectors, "mapping": mapping(-1, 1, 2, 3)},
	} {
		_, err := dagtest.Load(t, config(folder(t, tensors, "config.json", "{}"), ""), static.Kind)
		dagtest.ExpectError(t, err, want)
	}

	_, err := dagtest.Load(t, config(folder(t, nil, "model.safetensors", "version https://git-lfs"), ""), static.Kind)
	dagtest.ExpectError(t, err, "git lfs pull")
}

func TestTokenWeights(t *testing.T) {
	model := folder(t, map[string]stored{"weight": {"F32", []int{4}, []float32{0, 0.5, -3, 2}}})
	dagtest.Run(t, dagtest.Case{
		Config: fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {input_ids: "int64[-1]"}
    steps: [{name: s, kind: token_weights, model: %q, max_active_dims: 2}]
    outputs: {indices: s.indices, values: s.values}`, model),
		Rows: []dagtest.Example{
			{In: `{"input_ids": [3, 0, 1, 3]}`, Out: `{"indices": [1, 3], "values": [0.5, 2]}`},
			{In: `{"input_ids": [3, 2, 1]}`, Out: `{"indices": [2, 3], "values": [-3, 2]}`},
			{In: `{"input_ids": [0]}`, Out: `{"indices": [], "values": []}`},
			{In: `{"input_ids": [1, 4]}`, Err: "has 4 at token 1"},
		},
	}, static.TokenWeightsKind)
}
