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

// ReadGenerate decodes a request of Triton's generate extension, under the same limit as ReadRequest. The request is
// one flat object, in which a key that names one of the model's inputs is that tensor and any other is a parameter.
func ReadGenerate(r *http.Request, maxBytes int, inputs []*pb.ModelMetadataResponse_TensorMetadata) (*kserve.Request, error) {
	text, err := ReadBody(r.Header, r.Body, r.ContentLength, maxBytes)
	if err != nil {
		return nil, err
	}
	reader := &generateReader{scanner: newScanner(text), inputs: inputs, budget: newBudget(maxBytes), request: &kserve.Request{}}
	reader.object(reader.member)
	if err := reader.end(); err != nil {
		return nil, err
	}
	dropParameters(&reader.request.Parameters, keyBinaryOutputs)
	return reader.request, checkRequest(reader.request)
}

// generateReader fills a request from the flat object of the generate extension.
type generateReader struct {
	*scanner
	inputs  []*pb.ModelMetadataResponse_TensorMetadata
	budget  *budget
	request *kserve.Request
}

// member reads the value of one key, of the object itself or of its "parameters".
func (g *generateReader) member(key []byte) {
	name := string(key)
	input := slices.IndexFunc(g.inputs, func(in *pb.ModelMetadataResponse_TensorMetadata) bool { return in.GetName() == name })
	_, isParameter := g.request.Parameters[name]
	topLevel := g.depth == 1
	switch {
	case isParameter || !g.request.Input(name).Absent():
		g.fail(invalidf("the key %.80q comes twice", name))
	case input >= 0:
		value, err := g.flatInput(g.inputs[input])
		g.fail(aboutTensor("input", name, err))
		g.request.Inputs = append(g.request.Inputs, kserve.Tensor{Name: name, Value: value})
	case name == "parameters" && topLevel:
		g.object(g.member)
	case name == "id" && topLevel:
		g.request.ID = g.string()
	case !utf8.ValidString(name):
		g.expected("valid UTF-8 in the key that ends")
	case g.peek() == '[' || g.peek() == '{':
		g.fail(invalidf("the key %.80q is no input of the model, and a parameter must be a bool, a string or a number", name))
	default:
		g.fail(putParameter(&g.request.Parameters, name, g.scalar(name)))
	}
}

// flatInput reads an input that is one value or a flat list.
func (g *generateReader) flatInput(declared *pb.ModelMetadataResponse_TensorMetadata) (tensor.Tensor, error) {
	start := g.at
	items := 0
	leaves := 0
	readItem := func() {
		items++
		leaves += g.skip()
	}
	if g.peek() == '[' {
		g.list(readItem)
	} else {
		readItem()
	}
	if g.err != nil {
		return tensor.Tensor{}, g.err
	}
	if items != leaves {
		return tensor.Tensor{}, invalidf("it must be one value or a flat list: use the infer route to give it a shape")
	}

	shape, err := fillShape(declared.GetShape(), int64(items))
	if err != nil {
		return tensor.Tensor{}, err
	}
	l, err := newLayout(declared.GetDatatype(), shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return l.fromJSON(g.text[start:g.at], items, g.budget)
}

// fillShape returns a shape of count elements. The last variable axis takes what the fixed ones leave, and any other is 1.
func fillShape(declared []int64, count int64) ([]int64, error) {
	shape := slices.Clone(declared)
	lastVariable := -1
	fixed := int64(1)
	for axis, size := range shape {
		if size < 0 {
			shape[axis] = 1
			lastVariable = axis
		}
		fixed *= shape[axis]
	}
	if lastVariable >= 0 && fixed > 0 && count%fixed == 0 {
		shape[lastVariable] = count / fixed
	} else if count != fixed {
		return nil, invalidf("%d elements do not fill its shape %v", count, declared)
	}
	return shape, nil
}

// Generated encodes a response for the generate extension: one flat object on one line, with its parameters and a key
// for each output. An output is a flat list, or a value if it has one element. Its own parameters are named OUTPUT.KEY.
func Generated(r *kserve.Response) ([]byte, error) {
	if err := checkResponse(r); err != nil {
		return nil, err
	}
	fields := withParameter(r.Parameters, "model_name", r.Model)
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
