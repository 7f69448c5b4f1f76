package wire

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// minUncopied is the size from which data is written from where it lies, and not copied first.
const minUncopied = 4 << 10

var le = binary.LittleEndian

// Buffer gathers messages for one write.
type Buffer struct {
	parts     net.Buffers // large tensors' own memory, and the bytes before each
	partsSize int
	tail      []byte // the bytes after parts
}

// Len returns the number of bytes that Flush would write.
func (b *Buffer) Len() int { return b.partsSize + len(b.tail) }

// Add appends a message. The message's tensors must not change before Flush.
func (b *Buffer) Add(m Message) {
	var meta []byte
	if m.Meta != nil {
		meta, _ = json.Marshal(m.Meta) // only a Value that is not finite could fail, and none is sent
	}
	b.tail = append(b.tail, byte(m.Kind), byte(m.Flags))
	b.tail = le.AppendUint16(b.tail, uint16(len(m.Tensors)))
	b.tail = le.AppendUint32(b.tail, uint32(len(meta)))
	b.tail = le.AppendUint64(b.tail, m.ID)
	b.tail = append(b.tail, meta...)

	for _, t := range m.Tensors {
		if t.Rows == nil {
			b.addTensor(t.Name, t.Value.Shape(), []tensor.Tensor{t.Value})
		} else {
			b.addTensor(t.Name, t.Shape, t.Rows)
		}
	}
}

func (b *Buffer) addTensor(name string, shape []int, rows []tensor.Tensor) {
	dtype := rows[0].DType()
	if dtype.IsText() {
		dtype = tensor.Bytes
	}
	b.tail = append(b.tail, byte(slices.Index(dtypes[:], dtype)), byte(len(shape)))
	b.tail = le.AppendUint16(b.tail, uint16(len(name)))
	for _, size := range shape {
		b.tail = le.AppendUint64(b.tail, uint64(size))
	}
	b.tail = append(b.tail, name...)

	if dtype == tensor.Bytes {
		b.addTexts(rows)
		return
	}
	for _, row := range rows {
		b.addRaw(row.Raw())
	}
}

// addTexts writes every element's length, and then every element.
func (b *Buffer) addTexts(rows []tensor.Tensor) {
	total := 0
	for _, row := range rows {
		for _, text := range tensor.Values[string](row) {
			b.tail = le.AppendUint32(b.tail, uint32(len(text)))
			total += len(text)
		}
	}
	b.tail = slices.Grow(b.tail, total)
	for _, row := range rows {
		for _, text := range tensor.Values[string](row) {
			b.tail = append(b.tail, text...)
		}
	}
}

func (b *Buffer) addRaw(raw []byte) {
	if len(raw) < minUncopied {
		b.tail = append(b.tail, raw...)
		return
	}
	if len(b.tail) > 0 {
		b.parts = append(b.parts, b.tail)
	}
	b.parts = append(b.parts, raw)
	b.partsSize += len(b.tail) + len(raw)
	b.tail = b.tail[len(b.tail):]
}

// Flush writes the messages, and empties the buffer.
func (b *Buffer) Flush(w io.Writer) (err error) {
	if len(b.parts) == 0 {
		_, err = w.Write(b.tail)
	} else {
		b.parts = append(b.parts, b.tail)
		_, err = b.parts.WriteTo(w)
	}
	*b = Buffer{}
	return err
}

// Write writes one message.
func Write(w io.Writer, m Message) error {
	var b Buffer
	b.Add(m)
	return b.Flush(w)
}
