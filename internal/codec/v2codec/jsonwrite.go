package v2codec

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// RequestBody encodes a request for HTTP. Its model and version go in the path, and not here.
// An input that a server could not read from JSON is binary whatever its Binary field says: FP16, BF16, NaN, an infinity, or
// BYTES that are not UTF-8.
func RequestBody(r *kserve.Request) (Body, error) {
	if err := checkRequest(r); err != nil {
		return Body{}, err
	}
	w := newWriter()
	w.text(`"inputs":[`)
	for _, in := range r.Inputs {
		in.Binary = in.Binary || !fitsJSON(in.Value)
		w.tensor("input", in)
	}
	if len(r.Outputs) > 0 {
		w.text(`],"outputs":[`)
	}
	for _, out := range r.Outputs {
		p := outputParameters(out)
		if out.Binary && out.Shared == nil {
			p = withParameter(p, keyBinary, true)
		}
		w.beginTensor(out.Name)
		w.parameters(p)
		w.text("}")
	}
	return w.finish(r.ID, httpParameters(r))
}

// httpParameters returns a request's parameters as they are sent over HTTP.
func httpParameters(r *kserve.Request) kserve.Parameters {
	p := r.Parameters
	if _, ok := p[kserve.EmptyFinalResponse]; ok { // which Triton refuses over HTTP
		p = maps.Clone(p)
		delete(p, kserve.EmptyFinalResponse)
	}
	if r.Binary && len(r.Outputs) == 0 {
		p = withParameter(p, keyBinaryOutputs, true)
	}
	return p
}

// ResponseBody encodes a response for HTTP. It refuses BYTES that are not UTF-8 unless they are binary.
func ResponseBody(r *kserve.Response) (Body, error) { return encodeResponse(r, nil) }

// ResponseWriter is ResponseBody for a long response with no binary output. It checks the response, and returns a
// function that writes it as it is made, in Gzip or Deflate if that is the encoding.
func ResponseWriter(r *kserve.Response, encoding string) (write func(io.Writer) error, _ error) {
	withoutData := &tensorjson.Spiller{Err: io.ErrClosedPipe}
	if _, err := encodeResponse(r, withoutData); err != nil {
		return nil, err
	}
	plain := func(to io.Writer) error {
		spiller := &tensorjson.Spiller{To: to}
		rest, err := encodeResponse(r, spiller)
		return cmp.Or(err, spiller.Finish(rest.json))
	}
	if compressors[encoding] == nil {
		return plain, nil
	}
	return func(to io.Writer) error {
		buffered := bufio.NewWriterSize(to, 64<<10) // a compressor writes a few hundred bytes at a time
		packer := newPooled(encoding, buffered)
		return errors.Join(plain(packer), packer.Close(), buffered.Flush())
	}, nil
}

func encodeResponse(r *kserve.Response, spiller *tensorjson.Spiller) (Body, error) {
	if err := checkResponse(r); err != nil {
		return Body{}, err
	}
	w := newWriter()
	w.spiller = spiller
	w.field(`"model_name":`, r.Model)
	if r.Version != "" {
		w.field(`,"model_version":`, r.Version)
	}
	w.text(`,"outputs":[`)
	for _, out := range r.Outputs {
		w.tensor("output", out)
	}
	return w.finish(r.ID, r.Parameters)
}

// fitsJSON reports whether any server can read a tensor from JSON.
func fitsJSON(t tensor.Tensor) bool {
	switch t.DType() {
	case tensor.FP16, tensor.BF16:
		return false
	case tensor.FP32:
		return allFinite(t.Float32s())
	case tensor.FP64:
		return allFinite(t.Float64s())
	}
	return firstNotText(t) < 0
}

func allFinite[T float32 | float64](values []T) bool {
	return !slices.ContainsFunc(values, func(f T) bool { return !isFinite(float64(f)) })
}

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// A writer builds a Body, and keeps the first error.
type writer struct {
	Body
	spiller *tensorjson.Spiller // nil unless the JSON is written out as it grows
	err     error
}

func newWriter() *writer { return &writer{Body: Body{json: append(make([]byte, 0, 512), '{')}} }

func (w *writer) text(s string) { w.json = append(w.json, s...) }

// field writes a prefix as it is, and then a value as a JSON string.
func (w *writer) field(prefix, value string) {
	w.json = tensorjson.AppendString(append(w.json, prefix...), value)
}

// comma writes a comma, unless a list or an object has just been opened.
func (w *writer) comma() {
	if last := w.json[len(w.json)-1]; last != '[' && last != '{' {
		w.text(",")
	}
}

// beginTensor opens the object of an input or an output.
func (w *writer) beginTensor(name string) {
	w.comma()
	w.field(`{"name":`, name)
}

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// finish closes the open list of tensors, and ends the message.
func (w *writer) finish(id string, p kserve.Parameters) (Body, error) {
	w.text("]")
	if id != "" {
		w.field(`,"id":`, id)
	}
	w.parameters(p)
	w.text("}")
	if w.err != nil {
		return Body{}, w.err
	}
	return w.Body, nil
}

func (w *writer) tensor(role string, t kserve.Tensor) {
	wire, err := wireTypeOf(t)
	if err != nil {
		w.fail(aboutTensor(role, t.Name, err))
		return
	}
	w.beginTensor(t.Name)
	w.field(`,"datatype":`, kserve.Datatype(wire.DType))
	w.text(`,"shape":[`)
	for _, size := range wire.Shape {
		w.comma()
		w.json = strconv.AppendInt(w.json, int64(size), 10)
	}
	w.text("]")
	switch {
	case t.Shared != nil:
		w.parameters(withShared(t.Parameters, t.Shared))
	case t.Binary:
		raw := Raw(t.Value)
		w.tail = append(w.tail, raw)
		w.parameters(withParameter(t.Parameters, keyBinarySize, len(raw)))
	default:
		w.parameters(t.Parameters)
		w.fail(aboutTensor(role, t.Name, w.data(t.Value)))
	}
	w.text("}")
}

func (w *writer) data(t tensor.Tensor) error {
	if i := firstNotText(t); i >= 0 {
		return invalidf(`element %d is not UTF-8, which JSON needs: ask for it with "parameters": {"%s": true}`, i, keyBinary)
	}
	if t.DType().IsText() {
		t = t.As(tensor.String)
	}
	flat, err := t.Reshape(t.Len())
	w.text(`,"data":`)
	w.json = w.spiller.Append(w.json, flat)
	return err
}

func (w *writer) parameters(p kserve.Parameters) {
	if len(p) == 0 {
		return
	}
	w.text(`,"parameters":{`)
	for _, key := range slices.Sorted(maps.Keys(p)) {
		w.parameter(key, p[key])
	}
	w.text("}")
}

func (w *writer) key(name string) {
	w.comma()
	w.field("", name)
	w.text(":")
}

func (w *writer) parameter(key string, given any) {
	value, err := canonical(key, given)
	w.fail(err)
	w.key(key)
	switch v := value.(type) {
	case bool:
		w.json = strconv.AppendBool(w.json, v)
	case int64:
		w.json = strconv.AppendInt(w.json, v, 10)
	case uint64:
		w.json = strconv.AppendUint(w.json, v, 10)
	case string:
		w.field("", v)
	case float64:
		if !isFinite(v) {
			w.fail(invalidf("parameter %.80q is not finite, which JSON needs", key))
		}
		start := len(w.json)
		w.json = strconv.AppendFloat(w.json, v, 'g', -1, 64)
		if !bytes.ContainsAny(w.json[start:], ".e") {
			w.text(".0") // or it would arrive as an integer
		}
	}
}
