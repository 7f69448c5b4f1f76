// Package safetensors reads a model's weights from one safetensors file or from its shards.
//
// No number in a file is trusted: every tensor that Open returns lies inside its file and has as many
// bytes as its shape asks for, so the size of a file bounds the memory that it can make a reader use.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// The names under which a model folder keeps its weights: one file, or an index of shards.
const (
	SingleFile = "model.safetensors"
	IndexFile  = "model.safetensors.index.json"
)

const (
	maxHeaderBytes = 16 << 20
	maxShards      = 512
)

// ErrDamaged marks the errors that a fresh copy of the file may cure.
var ErrDamaged = errors.New("not a sound safetensors file")

// Weights are the tensors of one model. They can be read, also concurrently, until Close.
type Weights struct {
	tensors map[string]Tensor
	files   []*os.File
}

// Files returns the names of the files that hold a model's weights. locate gives the local path of a file
// of the model, or fs.ErrNotExist, which Files passes on if there are no weights under either name.
func Files(locate func(name string) (string, error)) ([]string, error) {
	_, missing := locate(SingleFile)
	if missing == nil {
		return []string{SingleFile}, nil
	}
	path, err := locate(IndexFile)
	if errors.Is(err, fs.ErrNotExist) || err != nil && !errors.Is(missing, fs.ErrNotExist) {
		return nil, missing
	}
	if err != nil {
		return nil, err
	}
	data, err := textfile.Read(path, maxHeaderBytes)
	if err != nil {
		return nil, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	if len(names) == 0 || len(names) > maxShards {
		return nil, fmt.Errorf("%s: weight_map names %d files, expected 1 to %d", path, len(names), maxShards)
	}
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s: the shard %.80q is outside the model's folder", path, name)
		}
	}
	return names, nil
}

// Open reads and checks the headers of a model's files.
func Open(paths ...string) (*Weights, error) {
	w := &Weights{tensors: map[string]Tensor{}}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, errors.Join(err, w.Close())
		}
		w.files = append(w.files, file)
		if err := w.add(file); err != nil {
			return nil, errors.Join(fmt.Errorf("%s is %w: %w", path, ErrDamaged, err), w.Close())
		}
	}
	return w, nil
}

// Lookup returns the tensor of that name.
func (w *Weights) Lookup(name string) (Tensor, bool) {
	t, ok := w.tensors[name]
	return t, ok
}

// Close closes the files.
func (w *Weights) Close() error {
	var errs []error
	for _, file := range w.files {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}

func (w *Weights) add(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header, err := readHeader(file, info.Size())
	if err != nil {
		return err
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return fmt.Errorf("its header is not a JSON object: %w", err)
	}
	delete(entries, "__metadata__")

	base := int64(8 + len(header))
	tensors := make([]Tensor, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		t, err := parseEntry(entries[name], info.Size()-base)
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", name, err)
		}
		if _, twice := w.tensors[name]; twice {
			return fmt.Errorf("tensor %.200q is also in another shard", name)
		}
		t.Name = name
		t.file = file
		t.start = base + t.start
		w.tensors[name] = t
		tensors = append(tensors, t)
	}

	// Tensors that share bytes would let a small file stand for a huge model.
	slices.SortStableFunc(tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.size, b.size))
	})
	end := base
	for _, t := range tensors {
		if t.start != end {
			return fmt.Errorf("tensor %.200q starts at byte %d, expected %d: tensors may not overlap or leave gaps", t.Name, t.start, end)
		}
		end += t.size
	}
	if end != info.Size() {
		return fmt.Errorf("its tensors end at byte %d, but it has %d bytes", end, info.Size())
	}
	return nil
}

func readHeader(r io.Reader, fileSize int64) ([]byte, error) {
	var length [8]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, fmt.Errorf("reading the length of its header: %w", err)
	}
	if bytes.Equal(length[:], []byte("version ")) {
		return nil, errors.New("it is a Git LFS pointer: run git lfs pull")
	}
	n := binary.LittleEndian.Uint64(length[:])
	if limit := min(fileSize-8, maxHeaderBytes); n > uint64(max(limit, 0)) {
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
		return Tensor{}, fmt.Errorf("it has %d offsets and %d axes, expected 2 offsets and at most 8 axes", len(entry.Offsets), len(entry.Shape))
	}
	start := entry.Offsets[0]
	end := entry.Offsets[1]
	if start < 0 || end < start || end > dataSize {
		return Tensor{}, fmt.Errorf("it lies at bytes %d to %d, but the file has %d bytes of data: is it cut short?", start, end, dataSize)
	}
	t := Tensor{Type: entry.Type, Shape: entry.Shape, start: start, size: end - start}
	if format, readable := formats[t.Type]; readable && !fills(t.Shape, format.width, t.size) {
		return Tensor{}, fmt.Errorf("%s of shape %v does not match its %d bytes", t.Type, t.Shape, t.size)
	}
	return t, nil
}

// fills reports whether a shape takes exactly size bytes. It divides, as a product could overflow.
func fills(shape []int, width int, size int64) bool {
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
