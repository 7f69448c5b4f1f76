// Package onnxheader reads what an ONNX model takes and gives, without ONNX Runtime and without its weights.
// It also makes the changes to a file that need no more than that: Split, Relocate and GuardDivisions.
package onnxheader

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const maxRank = 64

// A Model is the signature of an ONNX file, in the file's order.
type Model struct {
	Inputs, Outputs []Value
	// ExternalData lists the distinct files that hold weights, as clean slash-separated paths within the model's folder.
	ExternalData []string
	// MixesRows names an operator, if there is one, whose result for a row depends on the other rows of its batch.
	MixesRows string
	// Opset is the version of ONNX's own operators, or 0 if the model uses none.
	Opset int
}

// A Value is an input or an output.
type Value struct {
	Name     string
	ElemType int32  // ONNX's TensorProto.DataType; 0 if the file declares none
	Dims     []Dim  // empty for a scalar, and when not Ranked
	Ranked   bool   // false if the file declares no shape
	Default  bool   // an input that an initializer fills, unless the caller does
	Form     string // "" for a tensor; else "sequence", "map", "optional", "sparse tensor" or "opaque", with no type or shape
	OfMaps   bool   // a sequence of maps, as the operator ZipMap gives
}

// A Dim is one axis of a tensor.
type Dim struct {
	Size int    // -1 if variable
	Name string // of a variable axis, if it has one
}

// Field numbers of onnx.proto, as messageField.
const (
	modelIRVersion, modelGraph, modelOpset, modelFunction = 1, 7, 8, 25

	graphNode, graphInitializer, graphInput, graphOutput, graphValueInfo, graphSparseInitializer = 1, 5, 11, 12, 13, 15

	opsetDomain, opsetVersion = 1, 2

	functionInput, functionNode, functionAttribute                 = 4, 7, 11
	nodeInput, nodeOutput, nodeOperator, nodeAttribute, nodeDomain = 1, 2, 4, 5, 7

	attributeTensor, attributeGraph, attributeTensors, attributeGraphs = 5, 6, 10, 11
	attributeName, attributeInt, attributeType, attributeReference     = 1, 3, 20, 21
	attributeInts                                                      = 8
	attributeSparse, attributeSparses                                  = 22, 23

	tensorElemType, tensorName, tensorRawData, tensorExternalData, tensorDataLocation = 2, 8, 9, 13, 14
	tensorDims                                                                        = 1
	sparseValues, sparseIndices                                                       = 1, 2
	entryKey, entryValue                                                              = 1, 2

	valueName, valueType              = 1, 2
	typeTensor, typeSequence, typeMap = 1, 4, 5
	sequenceElement                   = 1
	tensorTypeElem, tensorShape       = 1, 2
	shapeDim                          = 1
	dimValue, dimParam                = 1, 2

	locationExternal                  = 1    // a value of tensorDataLocation
	isIntAttribute, isTensorAttribute = 2, 4 // values of attributeType
)

var forms = map[protowire.Number]string{typeSequence: "sequence", typeMap: "map", 7: "opaque", 8: "sparse tensor", 9: "optional"}

// Read returns the signature of the model in r. It seeks over the weights: each costs at most one read of 64 KiB.
func Read(r *io.SectionReader) (*Model, error) {
	if r.Size() == 0 {
		return nil, errors.New("the file is empty, not an ONNX model")
	}
	d := decoder{
		wire:     newWire(r),
		filled:   map[string]bool{},
		external: map[string]bool{},
	}
	head := bytes.Clone(d.at(0, min(64, r.Size())))
	var hasVersion, hasGraph, hasOpset bool
	for f := range d.fields(field{typ: protowire.BytesType, end: r.Size()}) {
		switch f.num {
		case modelIRVersion:
			hasVersion = d.number(f) > 0 && d.err == nil
		case modelGraph:
			hasGraph = true
			d.mainGraph(f)
		case modelOpset:
			hasOpset = true
			d.model.Opset = cmp.Or(d.opset(f), d.model.Opset)
		case modelFunction:
			d.function(f)
		}
	}

	malformed, isMalformed := errors.AsType[*malformedError](d.err)
	switch {
	case d.err != nil && !isMalformed:
		return nil, d.err
	case !hasVersion:
		return nil, notONNX(head)
	case isMalformed && malformed.needs > 0:
		return nil, fmt.Errorf("the ONNX file is cut short, with %d bytes of at least %d: copy or download it again", r.Size(), malformed.needs)
	case isMalformed:
		return nil, d.err
	case !hasGraph, !hasOpset:
		return nil, errors.New("the file lacks a graph or an opset: it is cut short, or not an ONNX model")
	}
	for i, input := range d.model.Inputs {
		d.model.Inputs[i].Default = d.filled[input.Name]
	}
	return &d.model, nil
}

// notONNX names the files that are most often taken for a model.
func notONNX(head []byte) error {
	after := func(skip int, magic string) bool { return bytes.HasPrefix(head[min(skip, len(head)):], []byte(magic)) }
	switch {
	case after(0, "version https://git-lfs"):
		return errors.New("the file is a Git LFS pointer, not an ONNX model: run git lfs pull")
	case after(0, "PK\x03\x04"):
		return errors.New("the file is a zip archive, as PyTorch and Keras save, not an ONNX model: export it to ONNX")
	case after(8, `{"`):
		return errors.New("the file holds safetensors, not an ONNX model: use the kind transformer")
	case after(4, "ORTM"):
		return errors.New("the file is in the ORT format, not an ONNX model: use the .onnx file that it was made from")
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("<")):
		return errors.New("the file is a web page, not an ONNX model: download the raw file")
	}
	return errors.New("the file is not an ONNX model")
}

type decoder struct {
	wire
	model    Model
	filled   map[string]bool // the names of the main graph's initializers
	external map[string]bool
}

// opset returns the version of an import, or 0 for another domain than ONNX's own.
func (w *wire) opset(entry field) (version int) {
	for f := range w.fields(entry) {
		switch {
		case f.num == opsetDomain && !isStandard(w.text(f)):
			return 0
		case f.num == opsetVersion:
			version = int(w.number(f))
		}
	}
	return version
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func (d *decoder) mainGraph(graph field) {
	for f := range d.fields(graph) {
		switch f.num {
		case graphInput:
			d.model.Inputs = append(d.model.Inputs, d.value(f))
		case graphOutput:
			d.model.Outputs = append(d.model.Outputs, d.value(f))
		default:
			d.filled[d.graphPart(f)] = true
		}
	}
}

func (d *decoder) value(info field) (v Value) {
	for f := range d.fields(info) {
		switch f.num {
		case valueName:
			v.Name = d.text(f)
		case valueType:
			for t := range d.fields(f) {
				if t.num == typeTensor {
					d.tensorType(t, &v)
				} else if form, ok := forms[t.num]; ok {
					v.Form = form
					v.OfMaps = t.num == typeSequence && d.holdsMaps(t)
				}
			}
		}
	}
	if v.Name == "" {
		d.fail(&malformedError{offset: info.start})
	}
	return v
}

func (d *decoder) holdsMaps(sequence field) bool {
	for element := range d.fields(sequence) {
		if element.num != sequenceElement {
			continue
		}
		for f := range d.fields(element) {
			if f.num == typeMap {
				return true
			}
		}
	}
	return false
}

func (d *decoder) tensorType(typ field, v *Value) {
	for f := range d.fields(typ) {
		switch f.num {
		case tensorTypeElem:
			v.ElemType = int32(d.number(f))
		case tensorShape:
			v.Ranked = true
			for dim := range d.fields(f) {
				if dim.num == shapeDim {
					v.Dims = append(v.Dims, d.dim(dim))
				}
				if len(v.Dims) > maxRank {
					d.fail(fmt.Errorf("the ONNX file's tensor %q has more axes than the limit of %d", v.Name, maxRank))
				}
			}
		}
	}
}

func (d *decoder) dim(message field) Dim {
	dim := Dim{Size: -1}
	for f := range d.fields(message) {
		switch f.num {
		case dimValue:
			dim = Dim{Size: int(max(d.number(f), -1))} // some exporters write a variable axis as a negative size
		case dimParam:
			dim = Dim{Size: -1, Name: d.text(f)}
		}
	}
	return dim
}

// The rest looks for external data wherever a tensor may be: in constants, subgraphs and functions too.

// graphPart returns the name of an initializer, and "" for any other field of a graph.
func (d *decoder) graphPart(f field) string {
	switch f.num {
	case graphInitializer:
		return d.tensor(f)
	case graphSparseInitializer:
		return d.sparseTensor(f)
	case graphNode:
		d.node(f)
	}
	return ""
}

func (d *decoder) function(function field) {
	for f := range d.fields(function) {
		switch f.num {
		case functionNode:
			d.node(f)
		case functionAttribute:
			d.attribute(f)
		}
	}
}

func (d *decoder) node(node field) {
	for f := range d.fields(node) {
		switch f.num {
		case nodeAttribute:
			d.attribute(f)
		case nodeOperator:
			// These take one scale from the whole tensor.
			if operator := d.text(f); strings.HasPrefix(operator, "DynamicQuantize") {
				d.model.MixesRows = operator
			}
		}
	}
}

func (d *decoder) attribute(attribute field) {
	for f := range d.fields(attribute) {
		switch f.num {
		case attributeTensor, attributeTensors:
			d.tensor(f)
		case attributeSparse, attributeSparses:
			d.sparseTensor(f)
		case attributeGraph, attributeGraphs:
			for part := range d.fields(f) {
				d.graphPart(part)
			}
		}
	}
}

func (d *decoder) sparseTensor(sparse field) (name string) {
	for f := range d.fields(sparse) {
		switch f.num {
		case sparseValues:
			name = d.tensor(f)
		case sparseIndices:
			d.tensor(f)
		}
	}
	return name
}

func (d *decoder) tensor(tensor field) (name string) {
	var location string
	var external bool
	for f := range d.fields(tensor) {
		switch f.num {
		case tensorName:
			name = d.text(f)
		case tensorDataLocation:
			external = d.number(f) == locationExternal
		case tensorExternalData:
			if key, value := d.entry(f); key == "location" {
				location = value
			}
		}
	}
	if !external {
		return name
	}
	clean := path.Clean(location)
	if !fs.ValidPath(clean) || clean == "." || strings.ContainsAny(clean, "\\\x00") || strings.HasPrefix(clean[1:], ":") {
		d.fail(fmt.Errorf("the weights of %q are said to be in %q: expected a relative path, with /, that stays in the model's folder", name, location))
	} else if !d.external[clean] {
		d.external[clean] = true
		d.model.ExternalData = append(d.model.ExternalData, clean)
	}
	return name
}

func (d *decoder) entry(entry field) (key, value string) {
	for f := range d.fields(entry) {
		switch f.num {
		case entryKey:
			key = d.text(f)
		case entryValue:
			value = d.text(f)
		}
	}
	return key, value
}
