package v2codec

import (
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// HeaderLength is the HTTP header that gives the length of the JSON, where binary tensors follow it.
const HeaderLength = "Inference-Header-Content-Length"

// RawInput names the only input of a model, with its whole shape. ReadRequest calls it for a request whose
// HeaderLength is 0, which says that the body is that input's bytes alone. A batch axis must be given as 1.
type RawInput func() (name string, t tensor.Type, err error)

// ReadRequest decodes an inference request, which may take maxBytes as sent, decompressed and decoded. The caller sets
// its model and version. If raw is nil, raw bodies are refused.
func ReadRequest(r *http.Request, maxBytes int, raw RawInput) (*kserve.Request, error) {
	text, tail, err := readParts(r.Header, r.Body, r.ContentLength, maxBytes)
	if err != nil {
		return nil, err
	}
	if text == nil {
		return rawRequest(tail, raw)
	}
	request, err := parseRequest(text, tail, maxBytes)
	if err != nil {
		return nil, err
	}
	return request, nil
}

// ReadResponse decodes a reply with status 200, under the same limit as ReadRequest. The request that it answers says
// which outputs are in shared memory, and may be nil. The caller closes the body.
func ReadResponse(r *http.Response, maxBytes int, asked *kserve.Request) (*kserve.Response, error) {
	text, tail, err := readParts(r.Header, r.Body, r.ContentLength, maxBytes)
	if err != nil {
		return nil, blameServer(err)
	}
	response, err := parseResponse(text, tail, asked, maxBytes)
	if err != nil {
		return nil, blameServer(err)
	}
	return response, nil
}

// rawRequest makes a request of a body that is the bytes of one input, with no JSON.
func rawRequest(body []byte, raw RawInput) (*kserve.Request, error) {
	if raw == nil {
		return nil, invalidf("%s is 0, but a body with no JSON is not accepted here", HeaderLength)
	}
	name, t, err := raw()
	if err != nil {
		return nil, err
	}

	// The first variable axis takes what the body has. With more of them the shape would be a guess.
	shape := slices.Clone(t.Shape)
	variableAxis := slices.Index(t.Shape, tensor.Variable)
	if variableAxis >= 0 {
		shape[variableAxis] = 1
	}
	count, err := tensor.Count(shape)
	manyTexts := t.DType.IsText() && count != 1
	if err != nil || t.AnyRank || manyTexts {
		return nil, invalidf("input %.80q is %s, but a body with no JSON needs one variable axis at most, or one element of BYTES", name, t)
	}

	in := kserve.Tensor{Name: name, Binary: true}
	if t.DType.IsText() {
		in.Value = tensor.New([]string{unsafeString(body)}, shape...).As(tensor.Bytes)
	} else {
		if variableAxis >= 0 {
			shape[variableAxis] = len(body) / max(count*t.DType.Size(), 1)
		}
		in.Value, err = ParseRaw(tensor.TypeOf(t.DType, shape...), body)
		if err != nil {
			return nil, aboutTensor("input", name, err)
		}
	}
	return &kserve.Request{Inputs: []kserve.Tensor{in}, Binary: true}, nil
}

// readParts returns the JSON, which is nil for a raw body, and the bytes after it, aligned for any element.
func readParts(h http.Header, body io.Reader, length int64, maxBytes int) (text, tail []byte, err error) {
	given := h.Values(HeaderLength)
	if len(given) == 0 {
		text, err = ReadBody(h, body, length, maxBytes)
		return text, nil, err
	}
	jsonLength, err := strconv.Atoi(given[0])
	if err != nil || jsonLength < 0 || len(given) > 1 {
		return nil, nil, invalidf("%s must be one number of bytes", HeaderLength)
	}

	pad := -jsonLength & 7 // so that the JSON ends at a multiple of 8
	data, err := readBody(h, body, length, maxBytes, pad)
	switch {
	case err != nil:
		return nil, nil, err
	case jsonLength == 0:
		return nil, data, nil
	case jsonLength > len(data):
		return nil, nil, invalidf("%s is %d, but the body has %d bytes", HeaderLength, jsonLength, len(data))
	}
	return data[:jsonLength], data[jsonLength:], nil
}
