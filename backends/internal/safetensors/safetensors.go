// Package safetensors reads a model's weights from one safetensors file or from its shards.
//
// No number in a file is trusted: every tensor that Open returns lies inside its file and has as many
// bytes as its shape asks for, so the size of a file bounds the memory that it can make a reader use.
//
// Files names a model's files, Open checks their headers, and Tensor.Scan reads the values.
package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
)

// ErrDamaged marks the errors that a fresh copy of the file may cure.
var ErrDamaged = errors.New("not a sound safetensors file")

// Weights are the tensors of one model. They can be read, also concurrently, until Close.
type Weights struct {
	tensors map[string]Tensor
	files   []*os.File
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
		if err := w.addTensors(file); err != nil {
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

// addTensors reads and checks one file's header.
func (w *Weights) addTensors(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	tensors, err := readTensors(file, info.Size())
	if err != nil {
		return err
	}
	for _, t := range tensors {
		if _, twice := w.tensors[t.Name]; twice {
			return fmt.Errorf("tensor %.200q is also in another shard", t.Name)
		}
		t.file = file
		w.tensors[t.Name] = t
	}
	return nil
}

// Describe returns a file's tensors by name, from its header alone. Their values cannot be read.
func Describe(file *io.SectionReader) (map[string]Tensor, error) {
	tensors, err := readTensors(file, file.Size())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	byName := map[string]Tensor{}
	for _, t := range tensors {
		byName[t.Name] = t
	}
	return byName, nil
}

// readTensors reads and checks the header at the start of a file.
func readTensors(file io.Reader, size int64) ([]Tensor, error) {
	header, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, fmt.Errorf("its header is not a JSON object: %w", err)
	}
	delete(entries, "__metadata__")

	dataStart := int64(lengthBytes + len(header))
	tensors := make([]Tensor, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		t, err := parseEntry(entries[name], size-dataStart)
		if err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", name, err)
		}
		t.Name = name
		t.start += dataStart
		tensors = append(tensors, t)
	}
	return tensors, checkContiguous(tensors, dataStart, size)
}
