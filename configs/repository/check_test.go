package repository_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
)

const (
	plain = "backend: \"python\" max_batch_size: 8\n<input x FP32 [2]>\n<output y FP32 [2]>\n"
	outer = "max_batch_size: 8\n<input a FP32 [2]>\n<output b FP32 [2]>\n"
)

func TestFaultsHaveFileLineAndCause(t *testing.T) {
	for config, want := range map[string]string{
		plain + "max_bach_size: 1":                                     `:4: unknown field "max_bach_size": did you mean "max_batch_size"`,
		plain + "input { name: \"z\"\n":                                ":4: the file ends before",
		plain + "<input z BYTES [1]>":                                  "spells it TYPE_STRING",
		plain + "// no":                                                "a comment starts with #",
		plain + "instance_group { count: ${COUNT} }":                   "this is a template",
		plain + "\xff":                                                 ":4: ",
		plain + strings.Repeat("input { ", 100_000):                    ":4: ",
		plain + strings.Repeat(" ", 1<<20):                             "larger than the limit",
		plain + `name: "other"`:                                        `:4: the name is "other", and must be that of its folder`,
		plain + "<input x FP32 [2]>":                                   `input "x": there are two`,
		plain + "<input z FP32 []>":                                    `:4: input "z": it has no dims`,
		plain + "<input z FP32 [0]>":                                   "each size must be from 1",
		plain + `input { name: "z" dims: 1 }`:                          "it has no data_type",
		plain + "<output z FP32 [-1,4] reshape { shape: [4,-1] }>":     `:4: output "z": dims [-1,4] and reshape [4,-1] do not`,
		plain + `<output z FP32 [1] label_filename: "../../secret">`:   `:4: label_filename "../../secret" leads out`,
		plain + `default_model_filename: "/etc/x.py"`:                  "leads out of the model's folder",
		plain + "dynamic_batching { preferred_batch_size: 9 }":         ":4: preferred_batch_size 9",
		plain + "instance_group { kind: KIND_CPU gpus: 0 }":            "has no gpus",
		plain + "version_policy { latest {} }":                         "serves no version",
		plain + "sequence_batching {} response_cache { enable: true }": "response_cache does not go with",
		plain + `model_warmup { batch_size: 1 }`:                       `lacks the input "x"`,
		"<input x FP32 [1] reshape {}> <output y FP32 [1]>":            "an empty reshape needs a max_batch_size",

		outer + ensemble("../plain x<a y>b"):                `:5: unknown model "../plain"`,
		outer + ensemble("plain@0 x<a y>b"):                 "write model_version: -1",
		outer + ensemble("plain@2 x<a y>b"):                 "names version 2, which is not served",
		outer + ensemble("plain x<a y>c", "plain xx<c y>b"): `:6: step "plain": unknown input "xx"`,

		outer + ensemble("plain x<a y>c", "plain x<cc y>b"):       `:6: step "plain#2": input "x": unknown tensor "cc"`,
		outer + ensemble("plain x<a y>b", "plain x<a y>b"):        "already comes from plain.y",
		outer + ensemble("plain x<a y>b", "plain x<a y>c"):        `:6: nothing reads the tensor "c"`,
		outer + ensemble("m a<a b>b"):                             "ensembles form a cycle",
		outer + "<input c FP32 [2]>" + ensemble("plain x<a y>b"):  `no step reads the input "c"`,
		outer + "<output c FP32 [2]>" + ensemble("plain x<a y>b"): `output "c": unknown tensor`,
		outer + "instance_group {}" + ensemble("plain x<a y>b"):   "an ensemble has no instance_group",
		outer + ensemble("plain x<a y>b", "plain x<c y>c"):        "steps form a cycle",

		"<input a INT32 [2]> <output b FP32 [2]>" + ensemble("plain x<a y>b"): `is fp32[2] after the batch axis, ` +
			`but the tensor "a" is int32[2]`,
		"<input a FP32 [3]> <output b FP32 [2]>" + ensemble("plain x<a y>b"):                   `the tensor "a" is fp32[3]`,
		"max_batch_size: 9 <input a FP32 [2]> <output b FP32 [2]>" + ensemble("plain x<a y>b"): "less than the ensemble's 9",
	} {
		_, err := check(t, files{"plain/config.pbtxt": plain, "plain/1/": "", "m/config.pbtxt": config}.write(t, t.TempDir()))
		if !errors.As(err, new(dag.Faults)) || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), filepath.Join("m", "config.pbtxt")) {
			t.Errorf("%.300s\ngave %.500v\nwant %s", config, err, want)
		}
	}
}

func TestFoldersThatAreNoRepository(t *testing.T) {
	dir := files{"m/config.pbtxt": plain, "empty/notes/": ""}.write(t, t.TempDir())
	_, err := check(t, filepath.Join(dir, "m"))
	dagtest.ExpectError(t, err, "name the folder above it")
	_, err = check(t, filepath.Join(dir, "empty"))
	dagtest.ExpectError(t, err, "has no models")
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const config = `backend: "python" # a comment` + "\n" + `input { name: "x" data_type: TYPE_FP32 dims: 2 }` + "\n" +
		`output { name: "y" data_type: TYPE_FP32 dims: 2 label_filename: "labels.txt" }` + "\n"
	wide := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for how, save := range map[string]func(string) string{
		"CR":     func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"CRLF":   func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":    func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string { s, _ = wide.String(s); return s },
	} {
		c, err := check(t, files{
			"m/config.pbtxt": save(config), "m/labels.txt": save("cat\n\ndog\n"),
			"e/config.pbtxt": "<input a FP32 [2]> <output b FP32 [2]>" + ensemble("m x<a y>b"),
		}.write(t, t.TempDir()))
		if err != nil || !slices.Equal(c.Model("e", "").Labels["b"], []string{"cat", "", "dog"}) {
			t.Errorf("%s: %v", how, err)
		}
	}
}

func TestALabelFileCannotLinkOutOfTheRepository(t *testing.T) {
	dir := files{"secret": "x", "models/m/config.pbtxt": plain + `<output z FP32 [1] label_filename: "labels">`}.write(t, t.TempDir())
	if err := os.Symlink(filepath.Join(dir, "secret"), filepath.Join(dir, "models", "m", "labels")); err != nil {
		t.Fatal(err)
	}
	_, err := check(t, filepath.Join(dir, "models"))
	dagtest.ExpectError(t, err, "config.pbtxt:4:", "leads out of the repository")
}

func TestACheckNeedsNoFilesAndExplains(t *testing.T) {
	config, err := check(t, files{
		"engine/config.pbtxt": `platform: "tensorrt_plan" max_batch_size: 8 ` +
			`<input x FP32 [-1,3] optional: true> <output y FP32 [1] reshape {}>`,
		"whole/config.pbtxt": `backend: "onnxruntime" <input _x.1 STRING [-1]> <output y FP32 [2]> ` +
			`parameters { key: "gpu_mem_limit" value {} }`,
		"bare/config.pbtxt":   `backend: "onnxruntime"`,
		"all.v2/config.pbtxt": "<input a FP32 [-1,3]> <output b FP32 [9]>" + ensemble("engine@7 x<a y>c", "bare in<c out>b"),
		"dali/config.pbtxt":   `backend: "dali" input { name: "x" } output { name: "y" }`,
		".git/1/":             "",
	}.write(t, t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	dagtest.ExpectError(t, config.Warnings, `config.pbtxt:1: warning: parameter "gpu_mem_limit" is ignored`)
	for name, parts := range map[string][]string{
		"engine": {"runs on a remote Triton", "from 1 to 8 rows",
			"send shape [rows,any,3], such as [1,1,3], or leave it out", "the model has it as []"},
		"whole":  {"on ONNX Runtime", "lacks 1/model.onnx", "there is no batch axis", "BYTES  dims [-1]  send shape [any]"},
		"dali":   {"runs on a remote Triton", "leaves its tensors to its file"},
		"bare":   {"leaves its tensors to its file"},
		"all.v2": {"an ensemble of engine, bare, once an overlay has a place for engine"},
	} {
		dagtest.ExpectError(t, errors.New(repository.Explain(config.Model(name, ""))), parts...)
	}
	if config.Default != "all.v2" || len(config.Models()) != 5 {
		t.Errorf("the default is %q, of %s", config.Default, index(config))
	}
}

func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		plain, outer + ensemble("plain x<a y>c", "plain x<c y>b"), plain + "version_policy { specific { versions: [1, 3] } }",
		plain + `<input z INT32 [-1,4] reshape { shape: [-1,2,2] } optional: true> dynamic_batching {} instance_group { count: 2 }`,
		plain + `model_warmup { batch_size: 1 inputs { key: "x" value { data_type: TYPE_FP32 dims: 2 zero_data: true } } }`,
	} {
		f.Add(shorthand.ReplaceAllString(seed, `$1 { name: "$2" data_type: TYPE_$3 dims: $4$5 }`))
	}
	dir := files{"plain/config.pbtxt": plain}.write(f, f.TempDir())
	f.Fuzz(func(t *testing.T, text string) {
		config, err := configs.Load(t.Context(), files{"m/config.pbtxt": text}.write(t, dir),
			configs.Options{Kinds: kinds, CheckOnly: true})
		if err != nil {
			if !errors.As(err, new(dag.Faults)) || strings.Contains(err.Error(), "panicked") {
				t.Fatal(err)
			}
			return
		}
		for _, m := range config.Models() {
			if repository.Explain(m) == "" || repository.Draft(config.Models(), dir, nil) == "" {
				t.Error("there is nothing to say")
			}
		}
		if err := config.Close(); err != nil {
			t.Error(err)
		}
	})
}
