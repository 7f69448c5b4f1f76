package values

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/text/unicode/norm"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/step/pick"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// LookupKind is the step kind lookup.
var LookupKind = dag.Kind{
	Name: "lookup",
	Doc: "Looks up each element of `input` (strings or integers) in a table, and gives the values as `output`: strings, " +
		"numbers or vectors. A list is a table whose keys are 0, 1, 2 and so on. A string with no exact match " +
		"also matches a key that is the same in Unicode's NFC. A file, and a row's result, may hold 64 MiB.",
	New: func() dag.Config { return &lookup{Header: true} },
}

type lookup struct {
	Table     json.RawMessage `key:"table" doc:"The table, as a mapping or a list."`
	File      string          `key:"file" file:"true" doc:"The table's file, in place of table: .json, .csv, .tsv, or .txt, which has an item on each line unless value names a column. Spaces around a cell or a line are dropped."`
	Key       string          `key:"key" doc:"For CSV and TSV: the column of the keys. Left out, the rows are a list."`
	Value     []string        `key:"value" doc:"For CSV and TSV: the column of the values, or several that make a vector."`
	Header    bool            `key:"header" doc:"For CSV and TSV: the first row names the columns. If false, key and value are numbers from 1."`
	Delimiter string          `key:"delimiter" doc:"For CSV: the character between cells. Left out, the first row shows it: comma, semicolon, tab or bar."`
	Decimal   string          `key:"decimal" doc:"For CSV and TSV: the decimal mark, a point or a comma. Left out, each column shows it, and a number such as 1,234 that could be read both ways is an error."`
	Reverse   bool            `key:"reverse" doc:"Looks up by value, and gives the key."`
	Type      string          `key:"type" doc:"The type of one result, such as int32 or fp32[3]. Left out, it is inferred from JSON and YAML values, and cells, lines and a mapping's keys are strings."`
	Default   json.RawMessage `key:"default" doc:"The result for a key that the table lacks. Without it, such a key fails the row."`

	// Check sets these.
	source    string // the config key that faults of the table are reported at
	entries   []entry
	results   []tensor.Tensor // by entry
	valueType tensor.Type     // holds each of results, and the fallback
	fallback  tensor.Tensor

	// Bind sets one index from key to entry, by the type of the input.
	byText   map[string]int
	composed map[string]int // the NFC forms of those keys of byText that NFC changes; nil for bytes
	byNumber map[int64]int
}

func (l *lookup) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	if err := l.load(ctx, site); err != nil {
		return dag.Signature{}, err
	}
	if err := l.parseResults(); err != nil {
		return dag.Signature{}, err
	}
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "input", Type: tensor.AnyShape(tensor.Any)}},
		Outputs: []dag.Port{{Name: "output", Type: tensor.AnyShape(l.valueType.DType)}},
		Bind:    l.bind,
		Open:    dag.PerRow(l.run).Open,
	}, nil
}

func (l *lookup) fault(e entry, err error) error {
	return dag.KeyErrorf(l.source, "%s: %w", l.locate(e), err)
}

// parseResults fills in the results, the fallback and the type that holds them all.
func (l *lookup) parseResults() (err error) {
	want, err := l.resultType()
	if err != nil {
		return dag.KeyErrorf("type", "%w", err)
	}
	l.results = make([]tensor.Tensor, len(l.entries))
	for i, e := range l.entries {
		l.results[i], err = e.value.tensor(want)
		if err != nil {
			return l.fault(e, err)
		}
		if i == 0 {
			l.valueType = l.results[0].Type()
		}
		if err := l.widen(l.results[i]); err != nil {
			return l.fault(e, err)
		}
	}
	if l.Default != nil {
		l.fallback, err = parseValue(tensorjson.ParseLiteral, l.Default, want)
		if err == nil {
			err = l.widen(l.fallback)
		}
		if err != nil {
			return dag.KeyErrorf("default", "%w (the key type says what the results are)", err)
		}
	}
	return nil
}

// resultType returns the type to read each value as: the declared one, or else the one that the values show.
func (l *lookup) resultType() (tensor.Type, error) {
	if l.Type != "" {
		return declared.Type(l.Type)
	}
	if len(l.Value) > 1 {
		return tensor.TypeOf(tensor.FP32, len(l.Value)), nil
	}
	want := tensor.AnyShape(tensor.Any)
	for _, e := range l.entries {
		if e.value.json == nil {
			return tensor.TypeOf(tensor.String), nil
		}
		guess, err := tensorjson.Guess(e.value.json)
		if err != nil {
			continue
		}
		widens := want.DType == tensor.Int64 && guess.DType == tensor.FP32
		if !want.Known() || widens {
			want = guess
		}
	}
	if want.DType == tensor.Bytes {
		return tensor.TypeOf(tensor.JSON), nil // the values are objects
	}
	if !want.Known() {
		return want, errors.New("the table's values do not show their type: declare it")
	}
	return want, nil
}

// widen makes l.valueType hold one more result, by making each axis variable on which they differ.
func (l *lookup) widen(result tensor.Tensor) error {
	if result.Rank() != l.valueType.Rank() {
		return fmt.Errorf("the value is %s, but the first is %s", result, l.results[0])
	}
	for axis, size := range l.valueType.Shape {
		if size != result.Dim(axis) {
			l.valueType.Shape[axis] = tensor.Variable
		}
	}
	return nil
}

func (l *lookup) bind(inputs []dag.Port) (_ []dag.Port, err error) {
	given := inputs[0].Type
	mayBeList := given.AnyRank || given.Rank() > 0
	switch {
	case mayBeList && slices.Contains(l.valueType.Shape, tensor.Variable):
		err = dag.KeyErrorf(l.source, "the values differ in length, so the input must be a single key, but it is %s", given)
	case given.DType.IsInteger():
		l.byNumber, err = indexEntries(l, cell.integer)
	case given.DType.IsText():
		l.byText, err = indexEntries(l, cell.string)
		if err == nil && given.DType != tensor.Bytes {
			l.composed = composedKeys(l.byText)
		}
	default:
		err = dag.KeyErrorf("inputs", "expected strings or integers to look up, but input is %s", given)
	}
	result := tensor.TypeOf(l.valueType.DType, slices.Concat(given.Shape, l.valueType.Shape)...)
	if given.AnyRank {
		result = tensor.AnyShape(l.valueType.DType)
	}
	return []dag.Port{{Name: "output", Type: result}}, err
}

// indexEntries maps each key to its entry.
func indexEntries[K comparable](l *lookup, read func(cell) (K, error)) (map[K]int, error) {
	found := make(map[K]int, len(l.entries))
	for i, e := range l.entries {
		key, err := read(e.key)
		if err != nil {
			return nil, l.fault(e, fmt.Errorf("%w (reverse: true swaps keys and values)", err))
		}
		if earlier, repeated := found[key]; repeated && !l.results[earlier].Equal(l.results[i]) {
			return nil, l.fault(e, fmt.Errorf("the key %s has another value at %s", e.key, l.locate(l.entries[earlier])))
		}
		found[key] = i
	}
	return found, nil
}

// composedKeys maps the NFC form of each key that NFC changes to its entry. Of several with one form, the first wins.
func composedKeys(entries map[string]int) map[string]int {
	composed := map[string]int{}
	for key, i := range entries {
		if normal := norm.NFC.String(key); normal != key {
			if other, taken := composed[normal]; !taken || i < other {
				composed[normal] = i
			}
		}
	}
	return composed
}

// findTexts is findEntries with a second try in NFC, for an accent that the table and the input compose differently.
func (l *lookup) findTexts(keys []string) []int {
	positions := findEntries(l.byText, keys)
	for i, position := range positions {
		if position >= 0 || l.composed == nil {
			continue
		}
		normal := norm.NFC.String(keys[i])
		if found, ok := l.byText[normal]; ok {
			positions[i] = found
		} else if found, ok := l.composed[normal]; ok {
			positions[i] = found
		}
	}
	return positions
}

func (l *lookup) run(req *dag.Request, in dag.Row, out *dag.Row) error {
	keys := in.Values[0]
	var positions []int
	if l.byText != nil {
		positions = l.findTexts(tensor.Values[string](keys))
	} else {
		numbers, err := keys.Cast(tensor.Int64)
		if err != nil {
			return dag.Errorf(dag.Invalid, "%w", err)
		}
		positions = findEntries(l.byNumber, numbers.Int64s())
	}
	if missing := slices.Index(positions, -1); missing >= 0 && l.fallback.Absent() {
		what := "the input"
		if keys.Rank() > 0 {
			what = "element " + strconv.Itoa(missing) + " of the input"
		}
		return dag.Errorf(dag.Invalid, "%s is not in the table, and the step has no default", what)
	}
	result := func(i int) tensor.Tensor {
		if positions[i] < 0 {
			return l.fallback
		}
		return l.results[positions[i]]
	}
	if keys.Rank() == 0 {
		out.Values[0] = result(0)
		return nil
	}
	var err error
	out.Values[0], err = pick.Join(req, l.valueType.DType, append(keys.Shape(), l.valueType.Shape...), len(positions), result)
	return err
}

// findEntries returns the entry of each key, or -1.
func findEntries[K comparable](entries map[K]int, keys []K) []int {
	positions := make([]int, len(keys))
	for i, key := range keys {
		var ok bool
		positions[i], ok = entries[key]
		if !ok {
			positions[i] = -1
		}
	}
	return positions
}
