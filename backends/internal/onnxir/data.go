package onnxir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// floatDataField is where a tensor has its floats if it has no raw data.
const floatDataField = 4

// Floats returns the elements of one of the graph's Float32 tensors, however they are stored.
func (g *Graph) Floats(t *pb.Tensor) ([]float32, error) {
	data, err := g.rawBytes(t)
	if err != nil {
		return nil, fmt.Errorf("reading the tensor %q: %w", t.GetName(), err)
	}
	shape := make([]int, len(t.Dims))
	for i, size := range t.Dims {
		shape[i] = int(size)
	}
	values, err := tensor.Adopt(tensor.FP32, data, shape...)
	if err != nil {
		return nil, fmt.Errorf("the tensor %q: %w", t.GetName(), err)
	}
	return tensor.Values[float32](values), nil
}

// ScanRows visits each row of one of the graph's Float32 matrices. It holds no more than a row of one that is stored as
// raw data. The row is valid until visit returns.
func (g *Graph) ScanRows(t *pb.Tensor, visit func(row []float32) error) error {
	data := g.rawData[t]
	if !g.hasBlob(t) {
		raw, err := g.rawBytes(t)
		if err != nil {
			return err
		}
		data = blob{size: len(raw), write: func(w io.Writer) error {
			_, err := w.Write(raw)
			return err
		}}
	}
	if height, width := t.Dims[0], t.Dims[1]; width < 1 || width > int64(data.size) || height != int64(data.size)/4/width {
		return fmt.Errorf("the tensor %q has %d bytes for the shape %v", t.GetName(), data.size, t.Dims)
	}
	row := make([]float32, t.Dims[1])
	return data.write(&rowWriter{row: tensor.Vector(row).Raw(), full: func() error { return visit(row) }})
}

// A rowWriter fills a row with what is written to it, again and again.
type rowWriter struct {
	row    []byte
	filled int
	full   func() error
}

func (w *rowWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		count := copy(w.row[w.filled:], data[written:])
		written += count
		w.filled = (w.filled + count) % len(w.row)
		if w.filled == 0 {
			err = w.full()
		}
	}
	return written, err
}

func (g *Graph) rawBytes(t *pb.Tensor) ([]byte, error) {
	switch {
	case g.hasBlob(t):
		return readBlobs(g.rawData[t])
	case isExternal(t):
		data, err := g.externalBlob(t)
		if err != nil {
			return nil, err
		}
		return readBlobs(data)
	case t.RawData != nil:
		return t.RawData, nil
	}
	skipped, err := readBlobs(g.skipped[t]...)
	if err != nil {
		return nil, err
	}
	return floatData(append(skipped, t.ProtoReflect().GetUnknown()...))
}

func readBlobs(blobs ...blob) ([]byte, error) {
	var data bytes.Buffer
	for _, b := range blobs {
		data.Grow(b.size + bytes.MinRead) // a buffer that is read into wants that much to spare
		if err := b.write(&data); err != nil {
			return nil, err
		}
	}
	return data.Bytes(), nil
}

// floatData joins the floats among some encoded fields of a tensor, be they packed or not.
func floatData(fields []byte) (data []byte, _ error) {
	for len(fields) > 0 {
		number, typ, size := protowire.ConsumeField(fields)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(fields)
		value := fields[tagSize:size]
		if typ == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if number == floatDataField {
			data = append(data, value...)
		}
		fields = fields[size:]
	}
	return data, nil
}

// AdoptExternal has the graph hold the tensors whose data is in other files as it holds its own, so that they are copied
// when it is written out. After an error the graph is unchanged.
func (g *Graph) AdoptExternal() error {
	tensors := g.ExternalTensors()
	blobs := make([]blob, len(tensors))
	for i, t := range tensors {
		var err error
		blobs[i], err = g.externalBlob(t)
		if err != nil {
			return fmt.Errorf("reading the tensor %q: %w", t.GetName(), err)
		}
	}
	for i, t := range tensors {
		g.Edit()
		t.ExternalData = nil
		t.DataLocation = nil
		g.setBlob(t, blobs[i])
	}
	return nil
}

// externalBlob reads no file outside g.WeightsFolder.
func (g *Graph) externalBlob(t *pb.Tensor) (blob, error) {
	entries := map[string]string{}
	for _, entry := range t.ExternalData {
		entries[entry.GetKey()] = entry.GetValue()
	}
	folder := g.WeightsFolder
	open := func() (*os.File, error) { return os.OpenInRoot(folder, entries[LocationKey]) }

	file, err := open()
	if err != nil {
		return blob{}, err
	}
	end, seekErr := file.Seek(0, io.SeekEnd)
	offset, offsetErr := strconv.ParseInt(cmp.Or(entries["offset"], "0"), 10, 64)
	length, lengthErr := strconv.ParseInt(cmp.Or(entries["length"], fmt.Sprint(end-offset)), 10, 64)
	if err := errors.Join(seekErr, offsetErr, lengthErr, file.Close()); err != nil {
		return blob{}, err
	}
	if offset < 0 || length < 0 || length > end-offset {
		return blob{}, fmt.Errorf("its data lies past the end of %s", entries[LocationKey])
	}

	return blob{size: int(length), write: func(w io.Writer) error {
		file, err := open()
		if err != nil {
			return err
		}
		_, err = io.CopyN(w, io.NewSectionReader(file, offset, length), length)
		return errors.Join(err, file.Close())
	}}, nil
}
