package values_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/preprocess/values"
)

// lookup takes pairs of an input and its output, or a part of its error after a !.
func lookup(t *testing.T, input, keys, output string, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		pairs[i] = `{"input": ` + pairs[i] + `}`
		if part, isError := strings.CutPrefix(pairs[i+1], "!"); isError {
			pairs[i+1] = part
		} else {
			pairs[i+1] = `{"output": ` + part + `}`
		}
	}
	steptest.Of(values.LookupKind, fmt.Sprintf("input: %q", input), keys, "output:"+output).Run(t, pairs...)
}

func file(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("file: %q", path)
}

func TestInlineTables(t *testing.T) {
	lookup(t, "int32", "table: [no, yes]", "string", "1", `"yes"`, "-1", "!the input is not in the table")
	lookup(t, "string[-1]", "table: [a, b], reverse: true, default: -1", "int64[-1]", `["b","z","a"]`, "[1,-1,0]", "[]", "[]")
	lookup(t, "uint8[2]", "table: {0: low, 7: high}", "string[2]", "[7,0]", `["high","low"]`, "[7,1]", "!element 1 of the input")
	lookup(t, "string", "table: {0: low, 7: high}, reverse: true, type: int32", "int32", `"high"`, "7")
	lookup(t, "string", "table: {a: 1, b: 0.5}", "fp32", `"b"`, "0.5")
	lookup(t, "string[-1]", "table: {a: [1, 2], b: [3, 4]}, default: [0, 0]", "int64[-1,2]", `["b","z"]`, "[[3,4],[0,0]]", "[]", "[]")
	lookup(t, "string", "table: {a: [], b: [x, y]}", "string[-1]", `"a"`, "[]", `"b"`, `["x","y"]`)
	lookup(t, "string", "table: {a: {team: billing}}", "json", `"a"`, `{"team": "billing"}`)
}

func TestAccentsMatchHoweverTheyAreComposed(t *testing.T) {
	lookup(t, "string[-1]", `table: {"e\u0301": 1, "\u00e8": 2, "a\u0301": 3, "\u00e1": 4}, default: 0`, "int64[-1]",
		`["\u00e9", "e\u0300", "a\u0301", "\u00e1", "e"]`, "[1,2,3,4,0]")
}

func TestTableFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for _, save := range []func(string) string{
		func(text string) string { return text + "\n\n" },
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		func(text string) string { return utf16(strings.ReplaceAll(text, "\n", "\r")) },
	} {
		lookup(t, "string", file(t, "t.txt", save("007\ncafé \nz"))+", reverse: true", "int64", `"007"`, "0", `"café"`, "1", `"z"`, "2")
		lookup(t, "int64", file(t, "t.json", save("{\"café\":\n5}"))+", reverse: true", "string", "5", `"café"`)
		lookup(t, "string", file(t, "t.CSV", save("k, v\n,\ncafé, \"a, b\"\n007,007"))+", key: k, value: v", "string", `"café"`, `"a, b"`,
			`"007"`, `"007"`)
		for _, table := range []string{"K;V\na;1,5", "k\tv\na\t1,5", "sep=:\nk:v\na:1,5"} {
			lookup(t, "string", file(t, "t.csv", save(table))+", key: k, value: v", "string", `"a"`, `"1,5"`)
		}
		lookup(t, "int64", file(t, "t.tsv", save("4\t1\t2.5\n5\t3\t4"))+", header: false, key: 1, value: [3, 2]", "fp32[2]", "4",
			"[2.5,1]", "5", "[4,3]")
		lookup(t, "int64", file(t, "t.csv", save("k;v\na;[1,2]\nb;[3,4]"))+`, delimiter: ";", value: v, type: "int8[-1]"`, "int8[2]", "1",
			"[3,4]")
	}
}

func TestLookupsAreReadAsRowsAre(t *testing.T) {
	const columns = ", key: k, value: max_price"
	lookup(t, "string[-1]", file(t, "t.txt", "K\tMax Price\na\t5\" nail\nK\tMax Price\nb\t\"one\ntwo\"")+columns+", default: none",
		"string[-1]", `["a","b","K"]`, `["5\" nail","one\ntwo","none"]`)
	lookup(t, "string[-1]", file(t, "t.csv", "k;max_price\na;12,5\nb;1.234")+columns+", type: fp32", "fp32[-1]", `["a","b"]`, "[12.5,1234]")
	lookup(t, "string", file(t, "t.csv", "k;max_price\na;1.125")+columns+`, type: fp32, decimal: "."`, "fp32", `"a"`, "1.125")
	lookup(t, "string", file(t, "t.csv", "k;x;y\na;0,5;1.000,5")+", key: k, value: [x, y]", "fp32[2]", `"a"`, "[0.5,1000.5]")
	lookup(t, "string", file(t, "t.csv", "k,x,y\na,nan,-Inf")+", key: k, value: [x, y]", "fp32[2]", `"a"`, `["NaN","-Infinity"]`)
	lookup(t, "string", file(t, "t.csv", "a;x\nb;y")+", header: false, key: 1, value: 2", "string", `"b"`, `"y"`)
	lookup(t, "int64", file(t, "t.csv", "name\nSmith, Ann\n\"name\"")+", value: name", "string", "0", `"Smith, Ann"`, "1", `"name"`)
	lookup(t, "int64", file(t, "t.txt", "Smith, Ann\nJones, Bo"), "string", "1", `"Jones, Bo"`)
}

func TestWrongTables(t *testing.T) {
	csv := func(content string) string { return file(t, "t.csv", content) + ", key: k, value: v" }
	for keys, want := range map[string]string{
		"":                                   "either table or file",
		"table: {}":                          "the table is empty",
		"table: 3":                           "expected a mapping or a list",
		"table: [a, b]":                      "the input is text, but the key is 0 (reverse: true",
		"table: [a, b, a], reverse: true":    `entry 3: the key "a" has another value at entry 1`,
		"table: {a: 1, b: x}":                "entry 2: expected int64",
		"table: {a: 1, b: [1]}":              "the value is int64[1], but the first is int64",
		"table: {a: 1}, default: x":          "default: expected int64",
		"table: {a: [1], b: [1, 2]}":         "the input must be a single key",
		"table: {a: 1}, key: k":              "only for a .csv or .tsv",
		"file: nowhere.txt":                  "nowhere.txt",
		"file: table.xlsx":                   "ends in .json, .csv, .tsv or .txt",
		"file: table.csv":                    "name the column",
		file(t, "t.txt", "a\n\nb"):           "line 2 is blank",
		file(t, "t.txt", "caf\xe9"):          "not UTF-8",
		file(t, "t.json", "{\n\"a\": 1,\n}"): "not valid JSON (line",
		csv("k:v\na:1"):                      "set delimiter",
		csv("k,vv\na,1"):                     `unknown column "v"`,
		csv("k,v,v\na,1,2"):                  `two columns are named "v"`,
		csv("k,v\na,1,5"):                    "line 2 has 3 cells",
		csv("k,v\na,5 kg") + ", type: fp32": `t.csv line 2: expected fp32, written as in JSON (1234.5, ` +
			`true, [1, 2]), but got "5 kg"`,
		csv("k;v\na;1.234") + ", type: fp32": `t.csv line 2: the decimal mark is not ` +
			`clear, as "1.234" may be 1.234 or 1234`,
		csv("\x1f\x8b\x08\x00"):                                         "application/gzip",
		file(t, "t.txt", "k\tv\na\t1"):                                  "name its columns with key and value",
		file(t, "t.csv", "v\na\nv") + ", value: v":                      "line 3 repeats the header",
		file(t, "t.csv", "a;1,5") + ", header: false, key: 1, value: 2": "set delimiter",
	} {
		steptest.Refused(t, values.LookupKind, `input: "string[-1]"`, keys, want)
	}
	steptest.Refused(t, values.LookupKind, "input: fp32", "table: [a]", "expected strings or integers")
	steptest.Refused(t, values.LookupKind, "input: int64", "table: {a: 1}", `the input is integers, but the key is "a"`)
}

func TestResultIsBounded(t *testing.T) {
	step := steptest.Of(values.LookupKind, `input: "int64[-1]"`, "table: ["+strings.Repeat("x", 1000)+"]", "output")
	_, err := dagtest.Ask(t, dagtest.Open(t, step.Config(), step.Kind), `{"input": [`+strings.Repeat("0,", 70_000)+`0]}`)
	dagtest.ExpectError(t, err, "limit of 64 MiB")
}
