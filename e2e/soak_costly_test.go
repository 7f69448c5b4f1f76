//go:build soak

package e2e_test

import (
	"bytes"
	"encoding/json"
	"image"
	"image/color"
	"image/png"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// costlyRequest is within the default limits on a request. It has the same inputs for each of two doors.
type costlyRequest struct {
	json  string
	infer *pb.ModelInferRequest
}

// input is one input of a request: a list of texts for each row, with one text in each unless the input is a list.
type input struct {
	rows           [][]string
	isList, isFile bool
}

func (in input) repeated(rows, items int, text string) input {
	if !in.isList {
		items = 1
	}
	in.rows = slices.Repeat([][]string{slices.Repeat([]string{text}, items)}, rows)
	return in
}

// costlyRequests takes each input of an ordinary request to each of its limits in turn.
func costlyRequests(t *testing.T, model, ordinary string) (requests []costlyRequest) {
	t.Helper()
	given := inputsOf(t, ordinary)
	add := func(changed map[string]input) {
		all := maps.Clone(given)
		maps.Copy(all, changed)
		requests = append(requests, encodeCostly(t, model, all))
	}
	if photo, ok := given["image"]; ok {
		for _, c := range []struct{ rows, width, height int }{{1, 8000, 8000}, {2000, 8000, 8000}, {1, 65535, 900}, {4096, 1000, 1000}} {
			add(map[string]input{"image": photo.repeated(c.rows, 1, blankPNG(t, c.width, c.height))})
		}
		return requests
	}

	prose := func(size int) string { return strings.Repeat("The fox rests. ", size/15) }
	everyByteAToken := func(size int) string { return strings.Repeat("!", size) }
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name].isList {
			continue
		}
		for _, c := range []struct {
			rows, items   int
			text, another string
		}{
			{1, 0, everyByteAToken(1 << 20), ""},
			{1, 0, prose(1 << 20), ""},
			{30, 0, prose(1 << 20), ""},
			{4096, 0, everyByteAToken(7000), ""},
			{1, 4096, prose(1 << 20), prose(3000)},                       // each piece repeats a long text
			{128, 8, everyByteAToken(4000), strings.Repeat("why ", 252)}, // windows that move on by one token
			{1000, 1000, "a", "b"},
		} {
			changed := map[string]input{}
			for other, in := range given {
				if c.items > 0 {
					changed[other] = in.repeated(c.rows, c.items, c.another)
				}
			}
			changed[name] = given[name].repeated(c.rows, 1, c.text)
			add(changed)
		}
	}
	return requests
}

func inputsOf(t *testing.T, body string) map[string]input {
	t.Helper()
	if strings.HasPrefix(body, "\x89PNG") {
		return map[string]input{"image": {rows: [][]string{{body}}, isFile: true}}
	}
	if !strings.HasPrefix(body, "{") {
		return map[string]input{"text": {rows: [][]string{{body}}}}
	}
	inputs := map[string]input{}
	for name, value := range fromJSON[map[string]json.RawMessage](t, body) {
		if value[0] == '[' {
			inputs[name] = input{rows: [][]string{fromJSON[[]string](t, string(value))}, isList: true}
		} else {
			inputs[name] = input{rows: [][]string{{fromJSON[string](t, string(value))}}}
		}
	}
	return inputs
}

func encodeCostly(t *testing.T, model string, inputs map[string]input) costlyRequest {
	t.Helper()
	rows := 0
	for _, in := range inputs {
		rows = max(rows, len(in.rows))
	}
	fields := map[string]any{}
	infer := &pb.ModelInferRequest{ModelName: model}
	for name, in := range inputs {
		var column []any
		var contents [][]byte
		for row := range rows {
			texts := in.rows[row%len(in.rows)]
			for _, text := range texts {
				contents = append(contents, []byte(text))
			}
			switch {
			case in.isFile:
				column = append(column, map[string][]byte{"b64": []byte(texts[0])})
			case in.isList:
				column = append(column, texts)
			default:
				column = append(column, texts[0])
			}
		}
		fields[name] = column
		infer.Inputs = append(infer.Inputs, &pb.ModelInferRequest_InferInputTensor{
			Name: name, Datatype: "BYTES", Shape: []int64{int64(rows), int64(len(in.rows[0]))},
			Contents: &pb.InferTensorContents{BytesContents: contents},
		})
	}
	return costlyRequest{toJSON(t, fields), infer}
}

func blankPNG(t *testing.T, width, height int) string {
	t.Helper()
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewPaletted(image.Rect(0, 0, width, height), color.Palette{color.Black, color.White})); err != nil {
		t.Fatal(err)
	}
	return file.String()
}
