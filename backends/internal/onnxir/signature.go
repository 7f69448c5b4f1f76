package onnxir

import (
	"io"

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
	// Quantized says that some operator computes with quantized numbers.
	Quantized bool
	// Producer names the program that wrote the file.
	Producer string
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

// ReadSignature returns the signature of the model in a file, which may be remote. It keeps nothing of the nodes, and
// seeks over the weights: each costs at most one read of 64 KiB.
func ReadSignature(file *io.SectionReader) (*Signature, error) {
	r := signatureReader{decoder: newDecoder(file), initialized: map[string]bool{}, external: map[string]bool{}}
	if err := r.readModel(r.scanModel); err != nil {
		return nil, err
	}

	signature := &Signature{
		ExternalData: r.externalData,
		MixesRows:    r.mixesRows,
		Quantized:    r.quantized,
		Producer:     r.producer,
		Opset:        r.graph.Opset(),
	}
	main := r.graph.model.Graph
	for _, info := range main.Input {
		input := declarationOf(info)
		input.Default = r.initialized[input.Name]
		signature.Inputs = append(signature.Inputs, input)
	}
	for _, info := range main.Output {
		signature.Outputs = append(signature.Outputs, declarationOf(info))
	}
	if r.producer == "skl2onnx" && r.manyTargets {
		freeTargets(signature.Outputs)
	}
	return signature, nil
}

// freeTargets corrects skl2onnx, which declares one column for a regressor of trees however many targets that has.
func freeTargets(outputs []Declaration) {
	for _, output := range outputs {
		if len(output.Dims) == 2 && output.Dims[1].Size == 1 {
			output.Dims[1] = Axis{Size: tensor.Variable}
		}
	}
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
