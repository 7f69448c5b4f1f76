package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/tutti-gateway/tutti/tensor"
)

// ErrMalformed marks bytes that are no message, or a message past the limit. The stream cannot be read further.
var ErrMalformed = errors.New("the worker sent a message that cannot be read")

// noMeta is the Meta of every message that was read with none.
var noMeta Meta

// Reader reads messages. After an error, every Read fails.
type Reader struct {
	in    *bufio.Reader
	limit int
	left  int // of the limit, for the message under way
	err   error
}

// NewReader returns a reader of messages of up to limit bytes.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, 32<<10), limit: limit}
}

// Read returns the next message.
func (r *Reader) Read() (Message, error) {
	r.left = r.limit
	head := r.borrow(messageHeadSize)
	if r.err != nil {
		return Message{}, r.err
	}
	m := Message{Kind: Kind(head[0]), Flags: Flags(head[1]), ID: le.Uint64(head[8:]), Meta: &noMeta}
	tensors := int(le.Uint16(head[2:]))
	if meta := r.take(uint64(le.Uint32(head[4:]))); len(meta) > 0 {
		m.Meta = &Meta{}
		r.refuse(json.Unmarshal(meta, m.Meta))
	}
	for i := 0; i < tensors && r.err == nil; i++ {
		m.Tensors = append(m.Tensors, r.readTensor())
	}
	m.Size = r.limit - r.left
	return m, r.err
}

func (r *Reader) readTensor() Tensor {
	head := r.borrow(tensorHeadSize)
	if r.err != nil {
		return Tensor{}
	}
	number := int(head[0])
	rank := int(head[1])
	nameSize := le.Uint16(head[2:])
	if number == 0 || number >= len(dtypes) || rank > tensor.MaxRank {
		r.refuse(fmt.Errorf("a tensor has type %d and %d axes", number, rank))
		return Tensor{}
	}

	sizes := r.borrow(8 * rank)
	if r.err != nil {
		return Tensor{}
	}
	var axes [tensor.MaxRank]int
	shape := axes[:rank]
	for axis := range shape {
		shape[axis] = int(le.Uint64(sizes[8*axis:]))
	}
	count, err := tensor.Count(shape)
	r.refuse(err)

	name := asString(r.take(uint64(nameSize)))
	if dtypes[number] == tensor.Bytes {
		return Tensor{Name: name, Value: r.readTexts(count, shape)}
	}
	return Tensor{Name: name, Value: r.readNumbers(dtypes[number], count, shape)}
}

func (r *Reader) readNumbers(dtype tensor.DType, count int, shape []int) tensor.Tensor {
	raw := r.take(uint64(count * dtype.Size()))
	if r.err != nil {
		return tensor.Tensor{}
	}
	if dtype == tensor.Bool { // NumPy takes any byte but 0 for true
		for i := range raw {
			raw[i] = min(raw[i], 1)
		}
	}
	value, err := tensor.Adopt(dtype, raw, shape...)
	r.refuse(err)
	return value
}

func (r *Reader) readTexts(count int, shape []int) tensor.Tensor {
	lengths := r.take(4 * uint64(count))
	total := uint64(0)
	for at := 0; at < len(lengths); at += 4 {
		total += uint64(le.Uint32(lengths[at:]))
	}
	data := asString(r.take(total))
	if r.err != nil {
		return tensor.Tensor{}
	}
	texts := make([]string, count)
	for i := range texts {
		size := le.Uint32(lengths[4*i:])
		texts[i] = data[:size]
		data = data[size:]
	}
	return tensor.New(texts, shape...).As(tensor.Bytes)
}

// borrow consumes a few bytes, which stay valid only until the next read.
func (r *Reader) borrow(size int) (data []byte) {
	if r.reserve(uint64(size)) {
		data, r.err = r.in.Peek(size)
		if r.err == nil {
			_, r.err = r.in.Discard(size)
		}
	}
	return data
}

// take consumes bytes into new memory. It returns nil after an error.
func (r *Reader) take(size uint64) []byte {
	if !r.reserve(size) {
		return nil
	}
	data := make([]byte, size)
	_, r.err = io.ReadFull(r.in, data)
	if r.err != nil {
		return nil
	}
	return data
}

// reserve counts bytes against the message's limit, and reports whether they may be read.
func (r *Reader) reserve(size uint64) bool {
	if size > uint64(r.left) {
		r.refuse(fmt.Errorf("it passes the limit of %d bytes", r.limit))
	} else {
		r.left -= int(size)
	}
	return r.err == nil
}

// refuse keeps the first cause that is not nil, as ErrMalformed.
func (r *Reader) refuse(cause error) {
	if r.err == nil && cause != nil {
		r.err = fmt.Errorf("%w: %w", ErrMalformed, cause)
	}
}

func asString(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
