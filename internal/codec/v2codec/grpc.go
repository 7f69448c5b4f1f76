package v2codec

import (
	"cmp"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// RequestProto encodes a request for gRPC, with raw contents that share the memory of its tensors.
func RequestProto(r *kserve.Request) (*pb.ModelInferRequest, error) {
	if err := checkRequest(r); err != nil {
		return nil, err
	}
	var e protoEncoder
	m := &pb.ModelInferRequest{ModelName: r.Model, ModelVersion: r.Version, Id: r.ID, Parameters: e.parameters(r.Parameters)}
	for _, in := range r.Inputs {
		datatype, shape := e.layout("input", in)
		m.Inputs = append(m.Inputs, &pb.ModelInferRequest_InferInputTensor{
			Name:       in.Name,
			Datatype:   datatype,
			Shape:      shape,
			Parameters: e.parameters(withShared(in.Parameters, in.Shared)),
		})
		if in.Shared == nil {
			m.RawInputContents = append(m.RawInputContents, Raw(in.Value))
		}
	}
	for _, out := range r.Outputs {
		m.Outputs = append(m.Outputs, &pb.ModelInferRequest_InferRequestedOutputTensor{
			Name:       out.Name,
			Parameters: e.parameters(outputParameters(out)),
		})
	}
	if e.err != nil {
		return nil, e.err
	}
	return m, nil
}

// ResponseProto encodes a response for gRPC, always with raw contents: NVIDIA's clients read no others.
func ResponseProto(r *kserve.Response) (*pb.ModelInferResponse, error) {
	e := protoEncoder{err: checkResponse(r)}
	m := &pb.ModelInferResponse{ModelName: r.Model, ModelVersion: r.Version, Id: r.ID, Parameters: e.parameters(r.Parameters)}
	for _, out := range r.Outputs {
		datatype, shape := e.layout("output", out)
		m.Outputs = append(m.Outputs, &pb.ModelInferResponse_InferOutputTensor{
			Name:       out.Name,
			Datatype:   datatype,
			Shape:      shape,
			Parameters: e.parameters(out.Parameters),
		})
		m.RawOutputContents = append(m.RawOutputContents, Raw(out.Value))
	}
	if e.err != nil {
		return nil, e.err
	}
	return m, nil
}

// A protoEncoder encodes the parts of a message, and keeps the first error.
type protoEncoder struct{ err error }

func (e *protoEncoder) layout(role string, t kserve.Tensor) (datatype string, shape []int64) {
	wire, err := wireTypeOf(t)
	e.err = cmp.Or(e.err, aboutTensor(role, t.Name, err))
	return kserve.Datatype(wire.DType), convertShape[int, int64](wire.Shape)
}

func (e *protoEncoder) parameters(p kserve.Parameters) map[string]*pb.InferParameter {
	if len(p) == 0 {
		return nil
	}
	encoded := make(map[string]*pb.InferParameter, len(p))
	for key, given := range p {
		value, err := canonical(key, given)
		e.err = cmp.Or(e.err, err)
		m := &pb.InferParameter{}
		switch v := value.(type) {
		case bool:
			m.ParameterChoice = &pb.InferParameter_BoolParam{BoolParam: v}
		case int64:
			m.ParameterChoice = &pb.InferParameter_Int64Param{Int64Param: v}
		case uint64:
			m.ParameterChoice = &pb.InferParameter_Uint64Param{Uint64Param: v}
		case float64:
			m.ParameterChoice = &pb.InferParameter_DoubleParam{DoubleParam: v}
		case string:
			m.ParameterChoice = &pb.InferParameter_StringParam{StringParam: v}
		}
		encoded[key] = m
	}
	return encoded
}

// RequestFromProto decodes a request with raw or typed contents. Its tensors may take maxBytes beyond the message.
func RequestFromProto(m *pb.ModelInferRequest, maxBytes int) (*kserve.Request, error) {
	if err := refusal(m); err != nil {
		return nil, err
	}
	if len(m.GetOutputs()) > kserve.MaxTensors {
		return nil, tooMany("outputs")
	}
	r := &kserve.Request{Model: m.GetModelName(), Version: m.GetModelVersion(), ID: m.GetId()}
	var err error
	r.Parameters, err = protoParameters(m.GetParameters())
	if err != nil {
		return nil, err
	}
	r.Binary, err = takeBool(&r.Parameters, keyBinaryOutputs)
	if err != nil {
		return nil, err
	}
	for _, asked := range m.GetOutputs() {
		out, err := outputFromProto(asked)
		if err != nil {
			return nil, aboutTensor("output", asked.GetName(), err)
		}
		r.Outputs = append(r.Outputs, out)
	}
	r.Inputs, err = protoTensors("input", m.GetInputs(), m.GetRawInputContents(), nil, maxBytes)
	if err != nil {
		return nil, err
	}
	if err := checkRequest(r); err != nil {
		return nil, err
	}
	return r, nil
}

func outputFromProto(m *pb.ModelInferRequest_InferRequestedOutputTensor) (kserve.Output, error) {
	parameters, err := protoParameters(m.GetParameters())
	if err != nil {
		return kserve.Output{}, err
	}
	return decodedOutput(m.GetName(), parameters)
}

// ResponseFromProto decodes a response, under the same limit as RequestFromProto. The request that it answers says
// which outputs are in shared memory, and may be nil.
func ResponseFromProto(m *pb.ModelInferResponse, maxBytes int, asked *kserve.Request) (*kserve.Response, error) {
	r := &kserve.Response{Model: m.GetModelName(), Version: m.GetModelVersion(), ID: m.GetId()}
	var err error
	r.Parameters, err = protoParameters(m.GetParameters())
	if err == nil {
		r.Outputs, err = protoTensors("output", m.GetOutputs(), m.GetRawOutputContents(), asked, maxBytes)
	}
	err = cmp.Or(refusal(m), err, checkResponse(r))
	if err != nil {
		return nil, blameServer(err)
	}
	return r, nil
}

func protoParameters(encoded map[string]*pb.InferParameter) (p kserve.Parameters, err error) {
	for key, m := range encoded {
		var value any
		switch v := m.GetParameterChoice().(type) {
		case *pb.InferParameter_BoolParam:
			value = v.BoolParam
		case *pb.InferParameter_Int64Param:
			value = v.Int64Param
		case *pb.InferParameter_Uint64Param:
			value = v.Uint64Param
		case *pb.InferParameter_DoubleParam:
			value = v.DoubleParam
		case *pb.InferParameter_StringParam:
			value = v.StringParam
		default:
			return nil, invalidf("parameter %.80q has no value", key)
		}
		if err := putParameter(&p, key, value); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// protoTensor is an input or an output.
type protoTensor interface {
	GetName() string
	GetDatatype() string
	GetShape() []int64
	GetParameters() map[string]*pb.InferParameter
	GetContents() *pb.InferTensorContents
}

// protoTensors decodes the inputs or the outputs of a message. raws is empty, or has the raw contents of each.
func protoTensors[T protoTensor](role string, list []T, raws [][]byte, asked *kserve.Request, maxBytes int) ([]kserve.Tensor, error) {
	if len(list) > kserve.MaxTensors {
		return nil, tooMany(role + "s")
	}
	countMismatch := func() error { return invalidf("there are %d %ss, but raw contents for %d", len(list), role, len(raws)) }

	tensors := make([]kserve.Tensor, len(list))
	b := newBudget(maxBytes)
	for i, m := range list {
		name := m.GetName()
		l, parameters, err := protoHeader(m)
		if err != nil {
			return nil, aboutTensor(role, name, err)
		}
		tensors[i] = kserve.Tensor{Name: name, Parameters: parameters}

		span := spanOf(asked, name)
		hasRaw := i < len(raws) && len(raws[i]) > 0
		hasTyped := countContents(m.GetContents()) > 0
		sharedErr := refuseSharedMemory(parameters)
		switch {
		case span != nil && !hasRaw && !hasTyped:
			tensors[i], err = l.inShared(name, parameters, *span)
		case sharedErr != nil:
			err = sharedErr
		case len(raws) == 0:
			tensors[i].Value, err = l.fromContents(m.GetContents(), b)
		case len(raws) != len(list):
			return nil, countMismatch()
		case hasTyped:
			err = invalidf("it has typed contents, which cannot be mixed with raw contents")
		default:
			tensors[i].Value, err = l.fromRaw(raws[i], b)
		}
		if err != nil {
			return nil, aboutTensor(role, name, err)
		}
	}
	if len(raws) > len(list) {
		return nil, countMismatch()
	}
	return tensors, nil
}

// protoHeader decodes all of a tensor but its elements.
func protoHeader(m protoTensor) (layout, kserve.Parameters, error) {
	l, err := newLayout(m.GetDatatype(), m.GetShape())
	if err != nil {
		return layout{}, nil, err
	}
	parameters, err := protoParameters(m.GetParameters())
	dropParameters(&parameters, keyBinarySize)
	return l, parameters, err
}

func countContents(c *pb.InferTensorContents) int {
	return len(c.GetBoolContents()) + len(c.GetIntContents()) + len(c.GetInt64Contents()) + len(c.GetUintContents()) +
		len(c.GetUint64Contents()) + len(c.GetFp32Contents()) + len(c.GetFp64Contents()) + len(c.GetBytesContents())
}

// fromContents decodes typed contents, where each datatype has its own field.
func (l layout) fromContents(c *pb.InferTensorContents, b *budget) (tensor.Tensor, error) {
	if count := countContents(c); count != l.count {
		return tensor.Tensor{}, l.mismatch(count)
	}
	if err := b.spend(l.DType, l.count); err != nil {
		return tensor.Tensor{}, err
	}
	flat := tensor.Zeros(l.DType, 0)
	field := "raw contents" // for FP16 and BF16, which have no field
	switch l.DType {
	case tensor.Bool:
		flat = tensor.Vector(c.GetBoolContents())
		field = "bool_contents"
	case tensor.Int8, tensor.Int16, tensor.Int32:
		flat = tensor.Vector(c.GetIntContents())
		field = "int_contents"
	case tensor.Int64:
		flat = tensor.Vector(c.GetInt64Contents())
		field = "int64_contents"
	case tensor.Uint8, tensor.Uint16, tensor.Uint32:
		flat = tensor.Vector(c.GetUintContents())
		field = "uint_contents"
	case tensor.Uint64:
		flat = tensor.Vector(c.GetUint64Contents())
		field = "uint64_contents"
	case tensor.FP32:
		flat = tensor.Vector(c.GetFp32Contents())
		field = "fp32_contents"
	case tensor.FP64:
		flat = tensor.Vector(c.GetFp64Contents())
		field = "fp64_contents"
	case tensor.Bytes:
		texts := make([]string, len(c.GetBytesContents()))
		for i, element := range c.GetBytesContents() {
			texts[i] = unsafeString(element)
		}
		flat = tensor.Vector(texts).As(tensor.Bytes)
		field = "bytes_contents"
	}

	if flat.Len() != l.count {
		return tensor.Tensor{}, invalidf("the elements of %s belong in %s", kserve.Datatype(l.DType), field)
	}
	flat, err := flat.Cast(l.DType)
	if err != nil {
		return tensor.Tensor{}, invalidf("%v", err)
	}
	return flat.Reshape(l.Shape...)
}
