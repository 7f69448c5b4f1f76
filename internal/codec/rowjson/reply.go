package rowjson

import (
	"bytes"
	"iter"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// ports yields the outputs of the reply.
func (q *Query) ports() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, port := range q.reply {
			if !yield(port) {
				return
			}
		}
		for port, output := range q.plan.Outputs() {
			if q.reply != nil || output.Hidden || !yield(port) {
				return
			}
		}
	}
}

// AppendReply writes the JSON reply for the rows that the query got.
func (q *Query) AppendReply(dst []byte, rows []dag.Row) []byte {
	if q.Reply != nil {
		return q.Reply(dst, rows)
	}
	if q.byRecord {
		return q.appendRecords(dst, rows)
	}
	return append(appendNotes(q.appendOutputs(dst, rows, q.Many), rows, 0), '}')
}

// appendOutputs opens an object, and writes each output of the first row or else a list with that of every row.
func (q *Query) appendOutputs(dst []byte, rows []dag.Row, asLists bool) []byte {
	next := byte('{')
	for port := range q.ports() {
		dst = append(tensorjson.AppendString(append(dst, next), q.plan.Outputs()[port].Name), ':')
		next = ','
		if !asLists {
			dst = appendValue(dst, &rows[0], port)
			continue
		}
		before := byte('[')
		for _, row := range rows {
			dst = appendValue(append(dst, before), &row, port)
			before = ','
		}
		dst = append(dst, ']')
	}
	return dst
}

func appendValue(dst []byte, row *dag.Row, port int) []byte {
	if row.JSON != nil {
		return row.JSON(dst, row.Values[port])
	}
	return tensorjson.Append(dst, row.Values[port])
}

// AppendChunk writes the new pieces of one row's outputs. Among many rows, _row says whose they are.
func (q *Query) AppendChunk(dst []byte, row int, values []tensor.Tensor) []byte {
	dst = append(dst, '{')
	before := ""
	if q.Many {
		dst = strconv.AppendInt(append(dst, `"_row":`...), int64(row), 10)
		before = ","
	}
	for port := range q.ports() {
		if !values[port].Absent() {
			dst = append(tensorjson.AppendString(append(dst, before...), q.plan.Outputs()[port].Name), ':')
			dst = tensorjson.Append(dst, values[port])
			before = ","
		}
	}
	return append(dst, '}')
}

// AppendEnd writes what follows the last piece: an object with the notes, if there are any.
func AppendEnd(dst []byte, rows []dag.Row) []byte {
	notes := bytes.TrimPrefix(appendNotes(nil, rows, 0), []byte(","))
	return append(append(append(dst, '{'), notes...), '}')
}

// appendNotes writes the field _rows, if some rows have notes. They are numbered from firstRow.
func appendNotes(dst []byte, rows []dag.Row, firstRow int) []byte {
	const first = `,"_rows":[`
	before := first
	for i, row := range rows {
		for _, note := range row.Notes {
			dst = strconv.AppendInt(append(append(dst, before...), `{"row":`...), int64(firstRow+i), 10)
			dst = tensorjson.AppendString(append(dst, `,"step":`...), note.Step)
			dst = tensorjson.AppendString(append(dst, `,"note":`...), string(note.Kind))
			dst = tensorjson.AppendString(append(dst, `,"message":`...), note.Message)
			dst = append(dst, '}')
			before = ","
		}
	}
	if before != first {
		dst = append(dst, ']')
	}
	return dst
}

// first returns the value of the reply's first output.
func (q *Query) first(row dag.Row) tensor.Tensor {
	for port := range q.ports() {
		return row.Values[port]
	}
	return tensor.Tensor{}
}

// AppendText writes a row's first output: a string as it is, and anything else as JSON, which it reports.
func (q *Query) AppendText(dst []byte, row dag.Row) (_ []byte, isJSON bool) {
	value := q.first(row)
	if value.DType() == tensor.String && value.Rank() == 0 {
		return append(dst, tensor.Values[string](value)[0]...), false
	}
	return tensorjson.Append(dst, value), true
}

// AppendError writes the JSON form of an error.
func AppendError(dst []byte, err error) []byte {
	return append(tensorjson.AppendString(append(dst, `{"error":`...), err.Error()), '}')
}
