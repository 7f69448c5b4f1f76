package v2codec

import (
	"strings"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// ConfigDatatype returns an element type as a model's configuration spells it.
func ConfigDatatype(dtype tensor.DType) pb.DataType {
	if dtype.IsText() {
		return pb.DataType_TYPE_STRING
	}
	return pb.DataType(pb.DataType_value["TYPE_"+kserve.Datatype(dtype)])
}

// ParseConfigDatatype undoes ConfigDatatype.
func ParseConfigDatatype(datatype pb.DataType) (tensor.DType, error) {
	if datatype == pb.DataType_TYPE_STRING {
		return tensor.Bytes, nil
	}
	return kserve.ParseDatatype(strings.TrimPrefix(datatype.String(), "TYPE_"))
}

// Describe returns a tensor's entry in a model's metadata. The type includes any batch axis.
func Describe(name string, t tensor.Type) *pb.ModelMetadataResponse_TensorMetadata {
	return &pb.ModelMetadataResponse_TensorMetadata{
		Name:     name,
		Datatype: kserve.Datatype(t.DType),
		Shape:    convertShape[int, int64](t.Shape),
	}
}

// TypeOf undoes Describe.
func TypeOf(entry *pb.ModelMetadataResponse_TensorMetadata) (tensor.Type, error) {
	dtype, err := kserve.ParseDatatype(entry.GetDatatype())
	if err != nil {
		return tensor.Type{}, blameServer(aboutTensor("tensor", entry.GetName(), err))
	}
	if _, err := countShape(entry.GetShape(), tensor.Variable); err != nil {
		return tensor.Type{}, blameServer(aboutTensor("tensor", entry.GetName(), err))
	}
	return tensor.TypeOf(dtype, convertShape[int64, int](entry.GetShape())...), nil
}
