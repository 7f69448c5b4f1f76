package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// A file begins with the length of its header, in this many bytes.
	lengthBytes    = 8
	maxHeaderBytes = 16 << 20
)

// readHeader returns the JSON that describes a file's tensors.
func readHeader(r io.Reader, fileSize int64) ([]byte, error) {
	var length [lengthBytes]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, fmt.Errorf("reading the length of its header: %w", err)
	}
	if bytes.Equal(length[:], []byte("version ")) {
		return nil, errors.New("it is a Git LFS pointer: run git lfs pull")
	}

	n := binary.LittleEndian.Uint64(length[:])
	if limit := min(fileSize-lengthBytes, maxHeaderBytes); n > uint64(max(limit, 0)) {
		return nil, fmt.Errorf("its header claims %d bytes, expected at most %d", n, limit)
	}
	header := make([]byte, n)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, fmt.Errorf("reading its header: %w", err)
	}
	return header, nil
}

// parseEntry returns a tensor whose start counts from the end of the header.
func parseEntry(raw []byte, dataSize int64) (Tensor, error) {
	var entry struct {
		Type    string  `json:"dtype"`
		Shape   []int   `json:"shape"`
		Offsets []int64 `json:"data_offsets"`
	}
	if err := json.Unmarshal(raw, &entry); err != nil {
		return Tensor{}, err
	}
	if len(entry.Offsets) != 2 || len(entry.Shape) > 8 {
		return Tensor{}, fmt.Errorf("it has %d offsets and %d axes, expected 2 offsets and at most 8 axes",
			len(entry.Offsets), len(entry.Shape))
	}

	start := entry.Offsets[0]
	end := entry.Offsets[1]
	if start < 0 || end < start || end > dataSize {
		return Tensor{}, fmt.Errorf("it lies at bytes %d to %d, but the file has %d bytes of data: is it cut short?", start, end, dataSize)
	}

	t := Tensor{Type: entry.Type, Shape: entry.Shape, start: start, size: end - start}
	if format, readable := formats[t.Type]; readable && !hasSize(t.Shape, format.width, t.size) {
		return Tensor{}, fmt.Errorf("%s of shape %v does not match its %d bytes", t.Type, t.Shape, t.size)
	}
	return t, nil
}

// hasSize reports whether a shape takes exactly size bytes. It divides, as a product could overflow.
func hasSize(shape []int, width int, size int64) bool {
	if len(shape) > 0 && slices.Min(shape) <= 0 {
		return slices.Min(shape) == 0 && size == 0
	}
	for _, n := range shape {
		if size%int64(n) != 0 {
			return false
		}
		size /= int64(n)
	}
	return size == int64(width)
}

// checkContiguous refuses tensors that do not cover a file's data exactly once. Tensors that shared bytes would let a
// small file stand for a huge model.
func checkContiguous(tensors []Tensor, dataStart, fileSize int64) error {
	slices.SortStableFunc(tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.size, b.size))
	})
	end := dataStart
	for _, t := range tensors {
		if t.start != end {
			return fmt.Errorf("tensor %.200q starts at byte %d, expected %d: tensors may not overlap or leave gaps", t.Name, t.start, end)
		}
		end += t.size
	}
	if end != fileSize {
		return fmt.Errorf("its tensors end at byte %d, but it has %d bytes", end, fileSize)
	}
	return nil
}
