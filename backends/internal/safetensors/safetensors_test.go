package safetensors

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func content(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func read(path, name string) ([]float32, error) {
	weights, err := Open(path)
	if err != nil {
		return nil, err
	}
	tensor, _ := weights.Lookup(name)
	var all []float32
	err = tensor.Scan(func(values []float32) error {
		all = append(all, values...)
		return nil
	})
	return all, errors.Join(err, weights.Close())
}

const mixed = `{"__metadata__": {"format": "pt"}, "none": {"dtype": "F32", "shape": [0, 4], "data_offsets": [0, 0]},
	"f32": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}, "f16": {"dtype": "F16", "shape": [2], "data_offsets": [4, 8]},
	"bf16": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [8, 12]}, "ids": {"dtype": "U8", "shape": [1], "data_offsets": [12, 13]}}  `

const mixedData = "\x00\x00\xc0\x3f" + "\x00\x3c\x00\xc1" + "\x80\x3f\x20\xc0" + "\x07"

func TestTypes(t *testing.T) {
	path := testenv.File(t, SingleFile, content(mixed, mixedData))
	for name, want := range map[string][]float32{"none": nil, "f32": {1.5}, "f16": {1, -2.5}, "bf16": {1, -2.5}} {
		if got, err := read(path, name); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v, want %v", name, got, err, want)
		}
	}
	if _, err := read(path, "ids"); err == nil || !strings.Contains(err.Error(), `"U8", expected F32`) {
		t.Errorf("reading integers: %v", err)
	}
}

func TestScanPassesWholeRows(t *testing.T) {
	var data []byte
	for i := range 3000 * 7 {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(i)))
	}
	const header = `{"w": {"dtype": "F32", "shape": [3000, 7], "data_offsets": [0, 84000]}}`
	weights, err := Open(testenv.File(t, SingleFile, content(header, string(data))))
	if err != nil {
		t.Fatal(err)
	}
	tensor, _ := weights.Lookup("w")
	seen := 0
	err = tensor.Scan(func(values []float32) error {
		if len(values)%7 != 0 || values[0] != float32(seen) || len(values) == 3000*7 {
			t.Errorf("after %d values came %d, from %v on", seen, len(values), values[0])
		}
		seen += len(values)
		return nil
	})
	if err := errors.Join(err, weights.Close()); err != nil || seen != 3000*7 {
		t.Errorf("saw %d values: %v", seen, err)
	}
}

func TestDamagedFiles(t *testing.T) {
	one := func(shape, offsets, data string) string {
		return content(`{"w": {"dtype": "F32", "shape": `+shape+`, "data_offsets": `+offsets+`}}`, data)
	}
	for name, c := range map[string]struct{ file, want string }{
		"empty":          {"", "length of its header"},
		"pointer":        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
		"huge header":    {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "header claims 18446744073709551615 bytes"},
		"not JSON":       {content("[1", ""), "not a JSON object"},
		"deep JSON":      {content(strings.Repeat("[", 1<<20), ""), "not a JSON object"},
		"cut short":      {one("[2]", "[0, 8]", "1234"), "cut short"},
		"negative start": {one("[1]", "[-4, 0]", "1234"), "bytes -4 to 0"},
		"backwards":      {one("[1]", "[4, 0]", "1234"), "bytes 4 to 0"},
		"one offset":     {one("[1]", "[0]", "1234"), "1 offsets"},
		"huge shape":     {one("[1000000, 1000000]", "[0, 4]", "1234"), "does not match its 4 bytes"},
		"overflow to 0":  {one("[4294967296, 4294967296]", "[0, 0]", ""), "does not match its 0 bytes"},
		"negative shape": {one("[-1, -1]", "[0, 4]", "1234"), "does not match"},
		"trailing bytes": {one("[1]", "[0, 4]", "12345"), "its tensors end at"},
		"NaN":            {one("[1]", "[0, 4]", "\xff\xff\xff\xff"), `"w" holds NaN`},
		"overlap": {content(`{"v": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
			"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}`, "1234"), "may not overlap"},
	} {
		_, err := read(testenv.File(t, SingleFile, c.file), "w")
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestShards(t *testing.T) {
	files := func(index string) ([]string, error) {
		folder := filepath.Dir(testenv.File(t, IndexFile, index))
		return Files(func(name string) (string, error) {
			_, err := os.Stat(filepath.Join(folder, name))
			return filepath.Join(folder, name), err
		})
	}
	if got, err := files(`{"weight_map": {"x": "b", "y": "a", "z": "b"}}`); err != nil || !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %v, %v", got, err)
	}
	for index, want := range map[string]string{
		`{"weight_map": {"x": "../a"}}`: "outside the model's folder",
		`{"weight_map": {"x": "/a"}}`:   "outside the model's folder",
		`{}`:                            "names 0 files",
	} {
		if _, err := files(index); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", index, err, want)
		}
	}
	if _, err := Files(func(string) (string, error) { return "", fs.ErrNotExist }); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no weights: %v", err)
	}
	shard := testenv.File(t, "shard", content(mixed, mixedData))
	if _, err := Open(shard, shard); err == nil || !strings.Contains(err.Error(), "also in another shard") {
		t.Errorf("a tensor in two shards: %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(content(mixed, mixedData))
	f.Fuzz(func(t *testing.T, file string) {
		for _, name := range []string{"f32", "f16", "bf16", "none"} {
			if values, _ := read(testenv.File(t, SingleFile, file), name); 2*len(values) > len(file) {
				t.Errorf("%d values came from %d bytes", len(values), len(file))
			}
		}
	})
}
