package onnxir

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// The fields of model.proto that the decoder and the writer treat apart.
var (
	opsetField     = fieldOf(&pb.Model{}, "opset_import")
	graphNameField = fieldOf(&pb.Graph{}, "name")
	inputField     = fieldOf(&pb.Graph{}, "input")
	outputField    = fieldOf(&pb.Graph{}, "output")
	nodeNameField  = fieldOf(&pb.Node{}, "name")
	textField      = fieldOf(&pb.Attribute{}, "s")
	intsField      = fieldOf(&pb.Attribute{}, "ints")
	int64DataField = fieldOf(&pb.Tensor{}, "int64_data")
	rawDataField   = fieldOf(&pb.Tensor{}, "raw_data")
)

// The numbers of the fields that ReadSignature scans without decoding their messages, as messageField.
var (
	modelVersion   = fieldOf(&pb.Model{}, "ir_version").Number()
	modelProducer  = protoreflect.FieldNumber(2) // producer_name, which pb leaves out
	modelGraph     = fieldOf(&pb.Model{}, "graph").Number()
	modelOpset     = opsetField.Number()
	modelFunctions = fieldOf(&pb.Model{}, "functions").Number()

	graphInput             = inputField.Number()
	graphOutput            = outputField.Number()
	graphNode              = fieldOf(&pb.Graph{}, "node").Number()
	graphInitializer       = fieldOf(&pb.Graph{}, "initializer").Number()
	graphSparseInitializer = fieldOf(&pb.Graph{}, "sparse_initializer").Number()

	functionNode      = fieldOf(&pb.Function{}, "node").Number()
	functionAttribute = fieldOf(&pb.Function{}, "attribute_proto").Number()

	nodeOperator  = fieldOf(&pb.Node{}, "op_type").Number()
	nodeAttribute = fieldOf(&pb.Node{}, "attribute").Number()

	attributeName          = fieldOf(&pb.Attribute{}, "name").Number()
	attributeInt           = fieldOf(&pb.Attribute{}, "i").Number()
	attributeTensor        = fieldOf(&pb.Attribute{}, "t").Number()
	attributeTensors       = fieldOf(&pb.Attribute{}, "tensors").Number()
	attributeSparseTensor  = fieldOf(&pb.Attribute{}, "sparse_tensor").Number()
	attributeSparseTensors = fieldOf(&pb.Attribute{}, "sparse_tensors").Number()
	attributeGraph         = fieldOf(&pb.Attribute{}, "g").Number()
	attributeGraphs        = fieldOf(&pb.Attribute{}, "graphs").Number()

	sparseValues  = fieldOf(&pb.SparseTensor{}, "values").Number()
	sparseIndices = fieldOf(&pb.SparseTensor{}, "indices").Number()

	tensorName         = fieldOf(&pb.Tensor{}, "name").Number()
	tensorExternalData = fieldOf(&pb.Tensor{}, "external_data").Number()
	tensorDataLocation = fieldOf(&pb.Tensor{}, "data_location").Number()

	entryKey   = fieldOf(&pb.Entry{}, "key").Number()
	entryValue = fieldOf(&pb.Entry{}, "value").Number()
)

func fieldOf(message proto.Message, name protoreflect.Name) protoreflect.FieldDescriptor {
	return message.ProtoReflect().Descriptor().Fields().ByName(name)
}
