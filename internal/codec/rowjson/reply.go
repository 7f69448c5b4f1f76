package rowjson

import (
	"bytes"
	"io"
	"iter"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// AppendReply writes the JSON reply, given the plan's answer to the query.
func (q *Query) AppendReply(dst []byte, rows []dag.Row) []byte {
	if q.Reply != nil {
		return q.Reply(dst, rows)
	}
	if q.byRecord {
		return q.appendRecords(dst, rows)
	}
	return q.appendObject(dst, rows, q.Many, 0)
}

// WriteReply is AppendReply for a long reply, which it writes as it is made. The query must have no Reply.
func (q *Query) WriteReply(w io.Writer, rows []dag.Row) error {
	spilling := *q
	spilling.spiller = &tensorjson.Spiller{To: w}
	return spilling.spiller.Finish(spilling.AppendReply(nil, rows))
}

// appendRecords writes a list with an object for each row.
func (q *Query) appendRecords(dst []byte, rows []dag.Row) []byte {
	separator := byte('[')
	for i := range rows {
		dst = q.appendObject(append(dst, separator), rows[i:i+1], false, i)
		separator = ','
	}
	return append(dst, ']')
}

// appendObject writes an object with the outputs and the notes. Each output has the value of the first row or, with
// asLists, a list of every row's. The notes number the rows from firstRow.
func (q *Query) appendObject(dst []byte, rows []dag.Row, asLists bool, firstRow int) []byte {
	separator := byte('{')
	for port := range q.replyPorts() {
		dst = q.appendKey(append(dst, separator), port)
		if asLists {
			dst = q.appendColumn(dst, rows, port)
		} else {
			dst = q.appendValue(dst, &rows[0], port)
		}
		separator = ','
	}
	dst = appendNotes(dst, rows, firstRow)
	return append(dst, '}')
}

// replyPorts yields the outputs that the reply has, in order.
func (q *Query) replyPorts() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, port := range q.chosenOutputs {
			if !yield(port) {
				return
			}
		}
		if q.chosenOutputs != nil {
			return
		}
		for port, output := range q.plan.Outputs() {
			if output.Hidden || !yield(port) { // hidden outputs come last
				return
			}
		}
	}
}

// appendKey writes an output's name and a colon.
func (q *Query) appendKey(dst []byte, port int) []byte {
	return append(tensorjson.AppendString(dst, q.plan.Outputs()[port].Name), ':')
}

func (q *Query) appendColumn(dst []byte, rows []dag.Row, port int) []byte {
	separator := byte('[')
	for i := range rows {
		dst = q.appendValue(append(dst, separator), &rows[i], port)
		separator = ','
	}
	return append(dst, ']')
}

func (q *Query) appendValue(dst []byte, row *dag.Row, port int) []byte {
	if row.JSON != nil && q.spiller == nil {
		return row.JSON(dst, row.Values[port])
	}
	return q.spiller.Append(dst, row.Values[port])
}

// appendNotes writes a comma and the field _rows, if some rows have notes. The rows are numbered from firstRow.
func appendNotes(dst []byte, rows []dag.Row, firstRow int) []byte {
	start := len(dst)
	separator := `,"_rows":[`
	for i, row := range rows {
		for _, note := range row.Notes {
			dst = append(dst, separator...)
			dst = strconv.AppendInt(append(dst, `{"row":`...), int64(firstRow+i), 10)
			dst = tensorjson.AppendString(append(dst, `,"step":`...), note.Step)
			dst = tensorjson.AppendString(append(dst, `,"note":`...), string(note.Kind))
			dst = tensorjson.AppendString(append(dst, `,"message":`...), note.Message)
			dst = append(dst, '}')
			separator = ","
		}
	}
	if len(dst) > start {
		dst = append(dst, ']')
	}
	return dst
}

// AppendChunk writes one chunk of a row's outputs, for a streamed reply. Among many rows, _row says whose chunk it is.
func (q *Query) AppendChunk(dst []byte, row int, values []tensor.Tensor) []byte {
	dst = append(dst, '{')
	separator := ""
	if q.Many {
		dst = strconv.AppendInt(append(dst, `"_row":`...), int64(row), 10)
		separator = ","
	}
	for port := range q.replyPorts() {
		if !values[port].Absent() {
			dst = q.appendKey(append(dst, separator...), port)
			dst = tensorjson.Append(dst, values[port])
			separator = ","
		}
	}
	return append(dst, '}')
}

// AppendEnd writes what follows the last chunk: an object with the notes, if there are any.
func AppendEnd(dst []byte, rows []dag.Row) []byte {
	notes := bytes.TrimPrefix(appendNotes(nil, rows, 0), []byte(","))
	dst = append(dst, '{')
	dst = append(dst, notes...)
	return append(dst, '}')
}

// AppendText writes a row's first output: a string as it is, and anything else as JSON.
func (q *Query) AppendText(dst []byte, row dag.Row) (_ []byte, isJSON bool) {
	value := q.FirstOutput(row)
	if value.DType() == tensor.String && value.Rank() == 0 {
		return append(dst, tensor.Values[string](value)[0]...), false
	}
	return tensorjson.Append(dst, value), true
}

// AppendImage writes a row's first output if that is an image file, and returns its media type.
// Otherwise it writes nothing, and the media type is empty.
func (q *Query) AppendImage(dst []byte, row dag.Row) (_ []byte, mediaType string) {
	value := q.FirstOutput(row)
	if value.DType() != tensor.Bytes || value.Rank() > 0 {
		return dst, ""
	}
	start := len(dst)
	dst = append(dst, tensor.Values[string](value)[0]...)
	header, err := pixels.Inspect(dst[start:])
	if err != nil {
		return dst[:start], ""
	}
	return dst, "image/" + header.Format
}

// FirstOutput returns a row's value of the reply's first output.
func (q *Query) FirstOutput(row dag.Row) tensor.Tensor {
	for port := range q.replyPorts() {
		return row.Values[port]
	}
	return tensor.Tensor{}
}

// AppendError writes the JSON form of an error.
func AppendError(dst []byte, err error) []byte {
	dst = append(dst, `{"error":`...)
	dst = tensorjson.AppendString(dst, err.Error())
	return append(dst, '}')
}
