package onnxir

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// A Signature is what must be known of an ONNX file to check a config against it. Its lists are in the file's order.
type Signature struct {
	Inputs, Outputs []Declaration
	// ExternalData lists the distinct files that hold weights, as clean slash-separated paths within the model's folder.
	ExternalData []string
	// MixesRows names an operator, if there is one, whose result for a row depends on the other rows of its batch.
	MixesRows string
	// Opset is the version of ONNX's own operators, or 0 if the model uses none.
	Opset int
}

// A Declaration is what a file says of an input or an output.
type Declaration struct {
	Name     string
	ElemType Type   // 0 if the file declares none
	Dims     []Axis // empty for a scalar, and when not Ranked
	Ranked   bool   // false if the file declares no shape
	Default  bool   // an input that an initializer fills, unless the caller does
	Form     string // "" for a tensor; else "sequence", "map", "optional", "sparse tensor" or "opaque", with no type or shape
	OfMaps   bool   // a sequence of maps, as the operator ZipMap gives
}

// ReadSignature returns the signature of the model in a file, which may be remote. It keeps nothing of the graph, and
// seeks over the weights: each costs at most one read of 64 KiB.
func ReadSignature(file *io.SectionReader) (*Signature, error) {
	r := signatureReader{initialized: map[string]bool{}, external: map[string]bool{}}
	r.decoder = decoder{scanner: newScanner(file), treatmentOf: treatmentInSignature, observe: r.record}
	if err := r.decodeModel(&r.model); err != nil {
		return nil, err
	}
	signature := r.signature
	for i, input := range signature.Inputs {
		signature.Inputs[i].Default = r.initialized[input.Name]
	}
	return &signature, nil
}

// treatmentInSignature decodes the declarations, the operators' names, and the way to every tensor, since one in a
// constant, a subgraph or a function may have external data too.
func treatmentInSignature(descriptor protoreflect.FieldDescriptor) treatment {
	if descriptor == nil {
		return ignoreField
	}
	name := descriptor.Name()
	needed := true
	switch descriptor.Parent().Name() {
	case "Graph":
		needed = name != "name" && name != "value_info"
	case "Function", "Attribute":
		needed = descriptor.Message() != nil
	case "Node":
		needed = name == "op_type" || name == "attribute"
	case "Tensor":
		needed = name == "name" || name == "external_data" || name == "data_location"
	}
	if !needed {
		return ignoreField
	}
	return decodeField
}

type signatureReader struct {
	decoder
	model       pb.Model
	signature   Signature
	initialized map[string]bool // the names of the main graph's initializers
	external    map[string]bool // signature.ExternalData, as a set
}

// record takes what the signature needs from a message, which is then dropped. So memory does not grow with the graph.
func (r *signatureReader) record(parent proto.Message, name protoreflect.Name, child proto.Message) (keep bool) {
	if parent == r.model.Graph {
		r.recordInMainGraph(name, child)
	}
	switch child := child.(type) {
	case *pb.Dimension:
		return true // until its declaration is complete
	case *pb.OperatorSet:
		r.signature.Opset = cmp.Or(standardVersion(child), r.signature.Opset)
	case *pb.Node:
		if strings.HasPrefix(child.GetOpType(), "DynamicQuantize") { // these take one scale from the whole tensor
			r.signature.MixesRows = child.GetOpType()
		}
	case *pb.Entry:
		if child.GetKey() == LocationKey { // of several, the last counts
			parent.(*pb.Tensor).ExternalData = []*pb.Entry{child}
		}
	case *pb.Tensor:
		if isExternal(child) {
			r.recordExternalData(child)
		}
	}
	return false
}

func (r *signatureReader) recordInMainGraph(name protoreflect.Name, child proto.Message) {
	switch child := child.(type) {
	case *pb.Tensor:
		r.initialized[child.GetName()] = true
	case *pb.SparseTensor:
		r.initialized[child.GetValues().GetName()] = true
	case *pb.ValueInfo:
		if name == "input" {
			r.signature.Inputs = append(r.signature.Inputs, declarationOf(child))
		} else {
			r.signature.Outputs = append(r.signature.Outputs, declarationOf(child))
		}
	}
}

func (r *signatureReader) recordExternalData(weights *pb.Tensor) {
	var location string
	for _, entry := range weights.ExternalData {
		location = entry.GetValue()
	}
	clean := path.Clean(location)
	if !staysInFolder(clean) {
		r.fail(fmt.Errorf("the weights of %q are said to be in %q: expected a relative path, with /, that stays in the model's folder",
			weights.GetName(), location))
		return
	}
	if !r.external[clean] {
		r.external[clean] = true
		r.signature.ExternalData = append(r.signature.ExternalData, clean)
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

func declarationOf(info *pb.ValueInfo) Declaration {
	declared := Declaration{Name: info.GetName()}
	switch form := info.GetType().GetForm().(type) {
	case *pb.Type_TensorType:
		declared.ElemType = Type(form.TensorType.GetElemType())
		declared.Ranked = form.TensorType.Shape != nil
		for _, dim := range form.TensorType.GetShape().GetDim() {
			declared.Dims = append(declared.Dims, axisOf(dim))
		}
	case *pb.Type_SequenceType:
		declared.Form = "sequence"
		declared.OfMaps = form.SequenceType.GetElemType().GetMapType() != nil
	case *pb.Type_MapType:
		declared.Form = "map"
	case *pb.Type_OpaqueType:
		declared.Form = "opaque"
	case *pb.Type_SparseTensorType:
		declared.Form = "sparse tensor"
	case *pb.Type_OptionalType:
		declared.Form = "optional"
	}
	return declared
}

func axisOf(dim *pb.Dimension) Axis {
	fixed, ok := dim.Size.(*pb.Dimension_DimValue)
	if !ok || fixed.DimValue < 0 { // some exporters write a variable axis as a negative size
		return Axis{Size: tensor.Variable, Name: dim.GetDimParam()}
	}
	return Axis{Size: int(fixed.DimValue)}
}
