package v2codec

import (
	"maps"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// ReadGenerate decodes a request of Triton's generate extension, under the same limit as ReadRequest. It is one flat
// object, in which a key that names one of the model's inputs is that tensor and any other is a parameter.
func ReadGenerate(r *http.Request, maxBytes int, inputs []*pb.ModelMetadataResponse_TensorMetadata) (*kserve.Request, error) {
	text, err := ReadBody(r.Header, r.Body, r.ContentLength, maxBytes)
	if err != nil {
		return nil, err
	}
	request := &kserve.Request{}
	s := newScanner(text)
	b := newBudget(maxBytes)
	var member func(key []byte)
	member = func(key []byte) {
		name := string(key)
		input := slices.IndexFunc(inputs, func(in *pb.ModelMetadataResponse_TensorMetadata) bool { return in.GetName() == name })
		_, repeated := request.Parameters[name]
		switch {
		case repeated || !request.Input(name).Absent():
			s.fail(invalidf("the key %.80q comes twice", name))
		case input >= 0:
			value, err := s.flatInput(inputs[input], b)
			s.fail(within("input", name, err))
			request.Inputs = append(request.Inputs, kserve.Tensor{Name: name, Value: value})
		case name == "parameters" && s.depth == 1:
			s.object(member)
		case name == "id" && s.depth == 1:
			request.ID = s.string()
		case !utf8.ValidString(name):
			s.expected("valid UTF-8 in the key that ends")
		case s.peek() == '[' || s.peek() == '{':
			s.fail(invalidf("the key %.80q is no input of the model, and a parameter must be a bool, a string or a number", name))
		default:
			s.fail(put(&request.Parameters, name, s.scalar(name)))
		}
	}
	s.object(member)
	if s.end() != nil {
		return nil, s.err
	}
	drop(&request.Parameters, keyBinaryOutputs)
	return request, checkRequest(request)
}

// flatInput reads a value or a flat list. The last variable axis takes what the fixed ones leave, and others are 1.
func (s *scanner) flatInput(in *pb.ModelMetadataResponse_TensorMetadata, b *budget) (tensor.Tensor, error) {
	start := s.at
	items := 0
	leaves := 0
	item := func() {
		items = items + 1
		leaves = leaves + s.skip()
	}
	if s.peek() == '[' {
		s.list(item)
	} else {
		item()
	}
	if s.err != nil {
		return tensor.Tensor{}, s.err
	}
	if items != leaves {
		return tensor.Tensor{}, invalidf("it must be one value or a flat list: use the infer route to give it a shape")
	}
	shape := slices.Clone(in.GetShape())
	open := -1
	fixed := int64(1)
	for axis, size := range shape {
		if size < 0 {
			shape[axis] = 1
			open = axis
		}
		fixed *= shape[axis]
	}
	if open >= 0 && fixed > 0 && int64(items)%fixed == 0 {
		shape[open] = int64(items) / fixed
	} else if int64(items) != fixed {
		return tensor.Tensor{}, invalidf("%d elements do not fill its shape %v", items, in.GetShape())
	}
	l, err := newLayout(in.GetDatatype(), shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return l.fromJSON(s.text[start:s.at], items, b)
}

// Generated encodes a response for the generate extension: one flat object on one line, with its parameters and a key
// for each output. That is a flat list, or a value if it has one element. An output's own parameter is OUTPUT.KEY.
func Generated(r *kserve.Response) ([]byte, error) {
	if err := checkResponse(r); err != nil {
		return nil, err
	}
	fields := with(r.Parameters, "model_name", r.Model)
	fields["model_version"] = r.Version
	if r.ID != "" {
		fields["id"] = r.ID
	}
	for _, out := range r.Outputs {
		for key, value := range out.Parameters {
			fields[out.Name+"."+key] = value
		}
	}
	w := newWriter()
	for _, out := range r.Outputs {
		delete(fields, out.Name)
		value, err := out.Value.Reshape(out.Value.Len())
		if err != nil || firstNotText(value) >= 0 {
			return nil, invalidf("output %.80q is not UTF-8, which JSON needs: ask the infer route for it in binary", out.Name)
		}
		if value.DType().IsText() {
			value = value.As(tensor.String)
		}
		if value.Len() == 1 {
			value = value.Index(0)
		}
		w.key(out.Name)
		w.json = tensorjson.Append(w.json, value)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		w.parameter(key, fields[key])
	}
	return append(w.json, '}'), w.err
}
