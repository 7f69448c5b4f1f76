package v2codec

import (
	"strconv"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// An jsonTensor is a tensor as the JSON lists it.
type jsonTensor struct {
	name, datatype string
	shape          []int64
	parameters     kserve.Parameters
	data           []byte // the list, still as text, since the shape may come after it
	items          int    // in data, once it is flattened
}

var (
	tensorKeys   = []string{"name", "datatype", "shape", "parameters", "data"}
	requestKeys  = []string{"id", "parameters", "inputs", "outputs"}
	responseKeys = []string{"id", "parameters", "model_name", "model_version", "outputs"}
)

// tensors reads a list of inputs or outputs. It never returns nil, which stands for a missing list.
func (s *scanner) tensors(role string) []jsonTensor {
	entries := []jsonTensor{}
	s.list(func() {
		if len(entries) == kserve.MaxTensors {
			s.fail(tooMany(role + "s"))
		}
		var e jsonTensor
		s.fields(tensorKeys, func(key string) {
			switch key {
			case "name":
				e.name = s.string()
			case "datatype":
				e.datatype = s.string()
			case "shape":
				e.shape = s.shape()
			case "parameters":
				e.parameters = s.parameters()
			case "data":
				if s.peek() != '[' {
					s.expected(`a list for "data"`)
				}
				start := s.at
				e.items = s.skip()
				e.data = s.text[start:s.at]
			}
		})
		entries = append(entries, e)
	})
	return entries
}

func (s *scanner) shape() []int64 {
	shape := make([]int64, 0, 4)
	s.list(func() {
		size, err := strconv.ParseInt(readBareWord(s), 10, 64)
		if err != nil || len(shape) == tensor.MaxRank {
			s.fail(invalidf("a shape must be a list of at most %d integers of 64 bits", tensor.MaxRank))
		}
		shape = append(shape, size)
	})
	return shape
}

// decode returns the entry's tensor. If that is binary, its bytes are cut from the front of tail.
// span is the shared memory that was given for the tensor, or nil.
func (e jsonTensor) decode(tail *[]byte, span *kserve.Shared, b *budget) (kserve.Tensor, error) {
	if e.shape == nil {
		return kserve.Tensor{}, invalidf(`it lacks "shape"`)
	}
	l, err := newLayout(e.datatype, e.shape)
	if err != nil {
		return kserve.Tensor{}, err
	}
	size, err := takeCount(&e.parameters, keyBinarySize)
	if err != nil {
		return kserve.Tensor{}, err
	}
	if span != nil && size <= 0 && e.items == 0 {
		return l.inShared(e.name, e.parameters, *span)
	}
	if err := refuseSharedMemory(e.parameters); err != nil {
		return kserve.Tensor{}, err
	}

	t := kserve.Tensor{Name: e.name, Parameters: e.parameters, Binary: size >= 0}
	switch {
	case t.Binary == (e.data != nil):
		err = invalidf(`it needs either "data" or the parameter %s`, keyBinarySize)
	case size > len(*tail):
		err = invalidf("%s is %d, but only %d bytes remain after the JSON, whose length %s gives",
			keyBinarySize, size, len(*tail), HeaderLength)
	case t.Binary:
		t.Value, err = l.fromRaw((*tail)[:size:size], b)
		*tail = (*tail)[size:]
	default:
		t.Value, err = l.fromJSON(e.data, e.items, b)
	}
	return t, err
}

func decodeTensors(role string, entries []jsonTensor, tail []byte, asked *kserve.Request, maxBytes int) ([]kserve.Tensor, error) {
	tensors := make([]kserve.Tensor, len(entries))
	b := newBudget(maxBytes)
	for i, e := range entries {
		var err error
		tensors[i], err = e.decode(&tail, spanOf(asked, e.name), b)
		if err != nil {
			return nil, aboutTensor(role, e.name, err)
		}
	}
	if len(tail) > 0 {
		return nil, invalidf("%d bytes after the JSON belong to no %s", len(tail), role)
	}
	return tensors, nil
}

// parseRequest decodes the JSON of a request, and the binary tensors in its tail.
func parseRequest(text, tail []byte, maxBytes int) (*kserve.Request, error) {
	r := &kserve.Request{}
	s := newScanner(text)
	var inputs, outputs []jsonTensor
	s.fields(requestKeys, func(key string) {
		switch key {
		case "id":
			r.ID = s.string()
		case "parameters":
			r.Parameters = s.parameters()
		case "inputs":
			inputs = s.tensors("input")
		case "outputs":
			outputs = s.tensors("output")
		}
	})
	err := s.end()
	if err != nil {
		return nil, err
	}

	if inputs == nil {
		return nil, invalidf(`the request lacks "inputs", a list of {"name", "datatype", "shape", "data"}`)
	}
	r.Binary, err = takeBool(&r.Parameters, keyBinaryOutputs)
	if err != nil {
		return nil, err
	}
	for _, e := range outputs {
		out, err := decodedOutput(e.name, e.parameters)
		if err != nil {
			return nil, aboutTensor("output", e.name, err)
		}
		r.Outputs = append(r.Outputs, out)
	}
	r.Inputs, err = decodeTensors("input", inputs, tail, nil, maxBytes)
	if err != nil {
		return nil, err
	}
	return r, checkRequest(r)
}

func parseResponse(text, tail []byte, asked *kserve.Request, maxBytes int) (*kserve.Response, error) {
	r := &kserve.Response{}
	s := newScanner(text)
	var outputs []jsonTensor
	s.fields(responseKeys, func(key string) {
		switch key {
		case "id":
			r.ID = s.string()
		case "parameters":
			r.Parameters = s.parameters()
		case "model_name":
			r.Model = s.string()
		case "model_version":
			r.Version = s.string()
		case "outputs":
			outputs = s.tensors("output")
		}
	})
	err := s.end()
	if err != nil {
		return nil, err
	}

	if outputs == nil && r.Model == "" {
		return nil, invalidf(`it has neither "model_name" nor "outputs"`)
	}
	r.Outputs, err = decodeTensors("output", outputs, tail, asked, maxBytes)
	if err != nil {
		return nil, err
	}
	return r, checkResponse(r)
}
