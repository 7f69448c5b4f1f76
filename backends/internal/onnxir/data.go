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
