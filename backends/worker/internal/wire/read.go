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

// ErrMalformed marks what is not a message, or one past the limit. The stream cannot be read further.
var ErrMalformed = errors.New("the worker sent a message that cannot be read")

var noMeta Meta

// Reader reads messages.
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
	head := r.peek(16)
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
		m.Tensors = append(m.Tensors, r.tensor())
	}
	m.Size = r.limit - r.left
	return m, r.err
}

func (r *Reader) tensor() (t Tensor) {
	head := r.peek(4)
	if r.err != nil {
		return t
	}
	number := int(head[0])
	rank := int(head[1])
	nameSize := le.Uint16(head[2:])
	if number == 0 || number >= len(dtypes) || rank > tensor.MaxRank {
		r.refuse(fmt.Errorf("a tensor has type %d and %d axes", number, rank))
		return t
	}
	var room [tensor.MaxRank]int
	shape := room[:rank]
	sizes := r.peek(8 * rank)
	if r.err != nil {
		return t
	}
	for axis := range shape {
		shape[axis] = int(le.Uint64(sizes[8*axis:]))
	}
	count, err := tensor.Count(shape)
	r.refuse(err)
	t.Name = view(r.take(uint64(nameSize)))
	if dtype := dtypes[number]; dtype == tensor.Bytes {
		t.Value = r.texts(count, shape)
	} else if raw := r.take(uint64(count * dtype.Size())); r.err == nil {
		if dtype == tensor.Bool { // NumPy takes any byte but 0 for true
			for i := range raw {
				raw[i] = min(raw[i], 1)
			}
		}
		t.Value, err = tensor.Adopt(dtype, raw, shape...)
		r.refuse(err)
	}
	return t
}

func (r *Reader) texts(count int, shape []int) tensor.Tensor {
	lengths := r.take(4 * uint64(count))
	total := uint64(0)
	for at := 0; at < len(lengths); at += 4 {
		total += uint64(le.Uint32(lengths[at:]))
	}
	data := view(r.take(total))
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

// peek returns a few bytes that are valid until the next read.
func (r *Reader) peek(size int) (data []byte) {
	if r.spend(uint64(size)) {
		data, r.err = r.in.Peek(size)
		if r.err == nil {
			_, r.err = r.in.Discard(size)
		}
	}
	return data
}

// take returns bytes of the caller's own, or nil after an error.
func (r *Reader) take(size uint64) []byte {
	if !r.spend(size) {
		return nil
	}
	data := make([]byte, size)
	_, r.err = io.ReadFull(r.in, data)
	if r.err != nil {
		return nil
	}
	return data
}

func (r *Reader) spend(size uint64) bool {
	if size > uint64(r.left) {
		r.refuse(fmt.Errorf("it passes the limit of %d bytes", r.limit))
	} else {
		r.left -= int(size)
	}
	return r.err == nil
}

func (r *Reader) refuse(cause error) {
	if r.err == nil && cause != nil {
		r.err = fmt.Errorf("%w: %w", ErrMalformed, cause)
	}
}

func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
