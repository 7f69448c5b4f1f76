package wire

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// borrowed is the size from which data is written from where it lies, and not copied first.
const borrowed = 4 << 10

var le = binary.LittleEndian

// Buffer gathers messages for one write.
type Buffer struct {
	parts net.Buffers
	own   []byte // what follows parts
	size  int    // of parts
}

// Len returns the number of bytes.
func (b *Buffer) Len() int { return b.size + len(b.own) }

// Add appends a message.
func (b *Buffer) Add(m Message) {
	var meta []byte
	if m.Meta != nil {
		meta, _ = json.Marshal(m.Meta) // only a Value that is not finite could fail, and none is sent
	}
	b.own = le.AppendUint16(append(b.own, byte(m.Kind), byte(m.Flags)), uint16(len(m.Tensors)))
	b.own = append(le.AppendUint64(le.AppendUint32(b.own, uint32(len(meta))), m.ID), meta...)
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
	b.own = le.AppendUint16(append(b.own, byte(slices.Index(dtypes[:], dtype)), byte(len(shape))), uint16(len(name)))
	for _, size := range shape {
		b.own = le.AppendUint64(b.own, uint64(size))
	}
	b.own = append(b.own, name...)
	if dtype != tensor.Bytes {
		for _, row := range rows {
			b.addRaw(row.Raw())
		}
		return
	}
	total := 0
	for _, row := range rows {
		for _, text := range tensor.Values[string](row) {
			b.own = le.AppendUint32(b.own, uint32(len(text)))
			total = total + len(text)
		}
	}
	b.own = slices.Grow(b.own, total)
	for _, row := range rows {
		for _, text := range tensor.Values[string](row) {
			b.own = append(b.own, text...)
		}
	}
}

func (b *Buffer) addRaw(raw []byte) {
	if len(raw) < borrowed {
		b.own = append(b.own, raw...)
		return
	}
	if len(b.own) > 0 {
		b.parts = append(b.parts, b.own)
	}
	b.parts = append(b.parts, raw)
	b.size = b.size + len(b.own) + len(raw)
	b.own = b.own[len(b.own):]
}

// Flush writes the messages, and empties the buffer.
func (b *Buffer) Flush(w io.Writer) (err error) {
	if len(b.parts) == 0 {
		_, err = w.Write(b.own)
	} else {
		b.parts = append(b.parts, b.own)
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
