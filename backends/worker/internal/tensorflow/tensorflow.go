// Package tensorflow holds the Python model that runs TensorFlow's, and reads the signatures of a SavedModel.
package tensorflow

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Source is the text of the Python model.
//
//go:embed model.py
var Source string

// Signature is one way to call a SavedModel. Its tensors are sorted by name.
type Signature struct{ Inputs, Outputs []Tensor }

// Tensor is an input or an output.
type Tensor struct {
	// DType is tutti's name for the type, if it has one.
	Name, DType string
	// Shape is nil if the number of axes is open.
	Shape []int
}

// Named is signatures by name.
type Named map[string]Signature

// Choose returns a signature or, for no name, the usual one.
func (n Named) Choose(name string) (Signature, error) {
	names := slices.Sorted(maps.Keys(n))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	name = cmp.Or(name, "serving_default")
	signature, ok := n[name]
	if !ok {
		return signature, errors.New(suggest.Unknown("signature", name, names))
	}
	return signature, nil
}

// dtypes are by TensorFlow's number.
var dtypes = map[uint64]string{
	1: "fp32", 2: "fp64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64", 9: "int64", 10: "bool",
	14: "bf16", 17: "uint16", 18: "complex128", 19: "fp16", 20: "resource", 21: "variant", 22: "uint32", 23: "uint64",
}

// The numbers of the fields that are read, by message.
const (
	savedModelGraphs                    = 2
	graphInfo, graphSignatures          = 1, 5
	infoTags                            = 4
	entryKey, entryValue                = 1, 2
	signatureIn, signatureOut           = 1, 2
	tensorNode, tensorType, tensorShape = 1, 2, 3
	shapeAxes, shapeOpen                = 2, 3
	axisSize                            = 1
)

// Signatures reads a saved_model.pb, for its only graph or for that with the tag serve.
func Signatures(data []byte) (Named, error) {
	r := &reader{}
	named := Named{}
	graphs := r.all(data, savedModelGraphs)
	at := slices.IndexFunc(graphs, func(graph field) bool {
		tags := r.all(r.last(graph.bytes, graphInfo).bytes, infoTags)
		return len(graphs) == 1 || len(tags) == 1 && string(tags[0].bytes) == "serve"
	})
	if at >= 0 {
		for _, entry := range r.all(graphs[at].bytes, graphSignatures) {
			signature := r.last(entry.bytes, entryValue).bytes
			named[string(r.last(entry.bytes, entryKey).bytes)] = Signature{r.tensors(signature, signatureIn), r.tensors(signature, signatureOut)}
		}
		delete(named, "__saved_model_init_op")
		delete(named, "__saved_model_train_op")
	}
	switch {
	case r.broken || len(graphs) == 0:
		return nil, errors.New("its saved_model.pb is cut short or is no SavedModel: export or download it again")
	case at < 0:
		return nil, errors.New("none of its graphs has just the tag serve")
	}
	return named, nil
}

func (r *reader) tensors(signature []byte, number protowire.Number) (all []Tensor) {
	for _, entry := range r.all(signature, number) {
		info := r.last(entry.bytes, entryValue).bytes
		dtype, shape := r.last(info, tensorType).number, r.all(info, tensorShape)
		t := Tensor{Name: string(r.last(entry.bytes, entryKey).bytes), DType: cmp.Or(dtypes[dtype], fmt.Sprint("number ", dtype))}
		if len(r.last(info, tensorNode).bytes) == 0 {
			t.DType = "SparseTensor or RaggedTensor"
		}
		if len(shape) > 0 && r.last(shape[0].bytes, shapeOpen).number == 0 {
			t.Shape = []int{}
			for _, axis := range r.all(shape[0].bytes, shapeAxes) {
				t.Shape = append(t.Shape, int(r.last(axis.bytes, axisSize).number))
			}
		}
		all = append(all, t)
	}
	slices.SortFunc(all, func(a, b Tensor) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// reader remembers whether any message was not protobuf.
type reader struct{ broken bool }

type field struct {
	number uint64
	bytes  []byte
}

// all returns each value of one field of a message.
func (r *reader) all(message []byte, wanted protowire.Number) (found []field) {
	for len(message) > 0 {
		number, typ, size := protowire.ConsumeField(message)
		if size < 0 {
			r.broken = true
			return nil
		}
		if number == wanted {
			var f field
			switch _, _, tag := protowire.ConsumeTag(message); typ {
			case protowire.VarintType:
				f.number, _ = protowire.ConsumeVarint(message[tag:])
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(message[tag:])
			}
			found = append(found, f)
		}
		message = message[size:]
	}
	return found
}

func (r *reader) last(message []byte, wanted protowire.Number) field {
	if found := r.all(message, wanted); len(found) > 0 {
		return found[len(found)-1]
	}
	return field{}
}
