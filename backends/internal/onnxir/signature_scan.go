package onnxir

import (
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// A signatureReader decodes only a model's versions, inputs and outputs. The rest is scanned in place, since decoding
// it would take three times as long. The scan reaches every tensor, since one in a constant, a subgraph or a function
// may have external data too.
type signatureReader struct {
	*decoder
	initialized  map[string]bool // the names of the main graph's initializers
	externalData []string        // as in Signature
	external     map[string]bool // externalData, as a set
	mixesRows    string          // as in Signature
	producer     string          // as in Signature
	manyTargets  bool            // some ensemble of trees predicts several values
	quantized    bool            // as in Signature
}

func (r *signatureReader) scanModel(place field) {
	model := r.graph.model
	for f := range r.fields(place) {
		switch f.number {
		case modelVersion:
			model.IrVersion = new(r.integer(f))
		case modelProducer:
			r.producer = string(r.text(f))
		case modelOpset:
			r.decodeChild(f, model.ProtoReflect(), opsetField)
		case modelGraph:
			if model.Graph == nil {
				model.Graph = &pb.Graph{}
			}
			r.scanMainGraph(f, model.Graph)
		case modelFunctions:
			r.scanFunction(f)
		}
	}
}

func (r *signatureReader) scanMainGraph(place field, main *pb.Graph) {
	for f := range r.fields(place) {
		switch f.number {
		case graphInput:
			r.decodeChild(f, main.ProtoReflect(), inputField)
		case graphOutput:
			r.decodeChild(f, main.ProtoReflect(), outputField)
		default:
			if name := r.scanGraphField(f); name != "" {
				r.initialized[name] = true
			}
		}
	}
}

// scanGraphField returns the name of an initializer, and "" for any other field of a graph.
func (r *signatureReader) scanGraphField(f field) (name string) {
	switch f.number {
	case graphInitializer:
		return r.scanTensor(f)
	case graphSparseInitializer:
		return r.scanSparseTensor(f)
	case graphNode:
		r.scanNode(f)
	}
	return ""
}

func (r *signatureReader) scanFunction(place field) {
	for f := range r.fields(place) {
		switch f.number {
		case functionNode:
			r.scanNode(f)
		case functionAttribute:
			r.scanAttribute(f)
		}
	}
}

func (r *signatureReader) scanNode(place field) {
	for f := range r.fields(place) {
		switch f.number {
		case nodeAttribute:
			r.scanAttribute(f)
		case nodeOperator:
			r.noteOperator(r.text(f))
		}
	}
}

// isQuantized reports whether a name is that of one of ONNX's or ONNX Runtime's operators for quantized numbers.
func isQuantized(operator []byte) bool {
	for _, part := range []string{"Quantize", "Dequantize", "Integer", "NBits", "Bnb4", "FpQ4"} {
		if bytes.Contains(operator, []byte(part)) {
			return true
		}
	}
	return len(operator) > 1 && operator[0] == 'Q' && unicode.IsUpper(rune(operator[1])) // such as QLinearMatMul
}

func (r *signatureReader) noteOperator(operator []byte) {
	// These operators take one scale from the whole tensor.
	if bytes.HasPrefix(operator, []byte("DynamicQuantize")) {
		r.mixesRows = string(operator)
	}
	r.quantized = r.quantized || isQuantized(operator)
}

func (r *signatureReader) scanAttribute(place field) {
	isTargetCount := false
	for f := range r.fields(place) {
		switch f.number {
		case attributeName:
			isTargetCount = string(r.text(f)) == "n_targets"
		case attributeInt:
			r.manyTargets = r.manyTargets || isTargetCount && r.integer(f) > 1
		case attributeTensor, attributeTensors:
			r.scanTensor(f)
		case attributeSparseTensor, attributeSparseTensors:
			r.scanSparseTensor(f)
		case attributeGraph, attributeGraphs:
			for inSubgraph := range r.fields(f) {
				r.scanGraphField(inSubgraph)
			}
		}
	}
}

func (r *signatureReader) scanSparseTensor(place field) (name string) {
	for f := range r.fields(place) {
		switch f.number {
		case sparseValues:
			name = r.scanTensor(f)
		case sparseIndices:
			r.scanTensor(f)
		}
	}
	return name
}

func (r *signatureReader) scanTensor(place field) (name string) {
	var (
		location   string
		isExternal bool
	)
	for f := range r.fields(place) {
		switch f.number {
		case tensorName:
			name = string(r.text(f))
		case tensorDataLocation:
			// An enum is 32 bits wide, so a parser drops the rest.
			isExternal = int32(r.integer(f)) == externalLocation
		case tensorExternalData:
			if key, value := r.scanEntry(f); key == LocationKey { // of several, the last counts
				location = value
			}
		}
	}
	if isExternal {
		r.addExternalData(name, location)
	}
	return name
}

func (r *signatureReader) scanEntry(place field) (key, value string) {
	for f := range r.fields(place) {
		switch f.number {
		case entryKey:
			key = string(r.text(f))
		case entryValue:
			value = string(r.text(f))
		}
	}
	return key, value
}

func (r *signatureReader) addExternalData(name, location string) {
	clean := path.Clean(location)
	if !staysInFolder(clean) {
		r.fail(fmt.Errorf("the weights of %q are said to be in %q: expected a relative path, with /, that stays in the model's folder",
			name, location))
		return
	}
	if !r.external[clean] {
		r.external[clean] = true
		r.externalData = append(r.externalData, clean)
	}
}

// staysInFolder reports whether a clean path names a file within a folder, on every system.
func staysInFolder(clean string) bool {
	if !fs.ValidPath(clean) || clean == "." {
		return false
	}
	hasDrive := strings.HasPrefix(clean[1:], ":")
	return !hasDrive && !strings.ContainsAny(clean, "\\\x00")
}
