package onnxir

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// The names of a saved model's files.
const (
	ModelFile   = "model.onnx"
	WeightsFile = "weights.bin"
)

// alignment is that of each weight in WeightsFile, in bytes.
const alignment = 64

// Save writes the model into a folder, with its large weights in a file of their own, and returns the model's path.
// Such a model may have any size.
func (g *Graph) Save(folder string) (path string, err error) {
	if err := g.MoveWeights(folder); err != nil {
		return "", err
	}
	model, err := g.Encode()
	if err != nil {
		return "", err
	}
	path = filepath.Join(folder, ModelFile)
	return path, os.WriteFile(path, model, 0o600)
}

// HasLargeWeights reports whether MoveWeights would move any.
func (g *Graph) HasLargeWeights() bool {
	return slices.ContainsFunc(g.Proto().Graph.Initializer, func(t *pb.Tensor) bool { return g.rawData[t].size > maxInline })
}

// MoveWeights writes the main graph's large initializers to WeightsFile in a folder, and has the graph refer to them
// there. ONNX Runtime maps such weights, where it would otherwise copy them twice.
//
// The graph must have no external weights yet. After an error it is unchanged.
func (g *Graph) MoveWeights(folder string) error {
	file, err := os.Create(filepath.Join(folder, WeightsFile))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	placements, err := g.writeWeights(buffered)
	if err := cmp.Or(err, buffered.Flush(), file.Close()); err != nil {
		return err
	}

	for _, p := range placements {
		delete(g.rawData, p.tensor)
		p.tensor.RawData = p.inline
		if p.external != nil {
			p.tensor.ExternalData = p.external
			p.tensor.DataLocation = new(int32(externalLocation))
		}
	}
	g.WeightsFolder = folder
	g.changed = true
	return nil
}

// A placement says where the data of an initializer has been put: in memory, or in the file of weights.
type placement struct {
	tensor   *pb.Tensor
	inline   []byte
	external []*pb.Entry
}

// writeWeights produces the small blobs too, since Weight promises that all are produced in order.
func (g *Graph) writeWeights(file io.Writer) (placements []placement, _ error) {
	offset := 0
	for _, tensor := range g.Proto().Graph.Initializer {
		if !g.hasBlob(tensor) {
			continue
		}
		data := g.dataOf(tensor)
		if data.size <= maxInline {
			inline := bytes.NewBuffer(make([]byte, 0, data.size))
			if err := data.write(inline); err != nil {
				return nil, err
			}
			placements = append(placements, placement{tensor: tensor, inline: inline.Bytes()})
			continue
		}

		if err := data.write(file); err != nil {
			return nil, err
		}
		padding := make([]byte, -data.size&(alignment-1))
		if _, err := file.Write(padding); err != nil {
			return nil, err
		}
		placements = append(placements, placement{tensor: tensor, external: []*pb.Entry{
			{Key: new(LocationKey), Value: new(WeightsFile)},
			{Key: new("offset"), Value: new(strconv.Itoa(offset))},
			{Key: new("length"), Value: new(strconv.Itoa(data.size))},
		}})
		offset += data.size + len(padding)
	}
	return placements, nil
}
