package triton

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// reservedParameters are meant for tutti, or are set by tutti itself, so they are never forwarded.
var reservedParameters = []string{
	dag.TimeoutParameter,
	kserve.SequenceID,
	kserve.SequenceStart,
	kserve.SequenceEnd,
	kserve.EmptyFinalResponse,
	"binary_data_output",
}

// readDefaults decodes the key parameters in the way that a request's parameters are decoded.
func (s *step) readDefaults() error {
	var errs []error
	s.defaults = map[string]any{}
	for _, entry := range s.Parameters {
		value, err := tensorjson.ParseParameter(entry.Value)
		switch {
		case err != nil && len(entry.Value) > 0:
			errs = append(errs, dag.KeyErrorf("parameters", "%q: %w", entry.Key, err))
		case value == nil:
			errs = append(errs, dag.KeyErrorf("parameters", "%q needs a value", entry.Key))
		case slices.Contains(reservedParameters, entry.Key):
			errs = append(errs, dag.KeyErrorf("parameters", "%q belongs to a request, and not to a step", entry.Key))
		}
		s.defaults[entry.Key] = value
	}
	return errors.Join(errs...)
}

// checkFixedParameters refuses a request that gives one of the step's parameters another value.
// A step with the key forward refuses nothing: what it does not list may be meant for other steps, and is left out.
func (s *step) checkFixedParameters(given map[string]any) error {
	if s.Forward != nil {
		return nil
	}
	for _, entry := range s.Parameters {
		if value := given[entry.Key]; value != nil && !reflect.DeepEqual(value, s.defaults[entry.Key]) {
			return dag.Errorf(dag.Invalid,
				"parameter %q is fixed by the config: leave it out, or list it under the step's key forward", entry.Key)
		}
	}
	return nil
}

// withScheduling returns a request's parameters with its priority and queue timeout, which the v2 routes take out of them.
func withScheduling(req *dag.Request) map[string]any {
	if req.Caller.PriorityLevel == 0 && req.Caller.QueueTimeout == 0 {
		return req.Parameters
	}
	parameters := map[string]any{}
	maps.Copy(parameters, req.Parameters)
	if req.Caller.PriorityLevel > 0 {
		parameters[kserve.Priority] = min(float64(req.Caller.PriorityLevel), tensorjson.MaxExact)
	}
	if req.Caller.QueueTimeout > 0 {
		parameters[kserve.QueueTimeout] = min(float64(max(1, req.Caller.QueueTimeout.Microseconds())), tensorjson.MaxExact)
	}
	return parameters
}

// forwards reports whether a caller may set a parameter.
func (s *step) forwards(name string) bool {
	switch {
	case slices.Contains(reservedParameters, name):
		return false
	case s.Forward == nil:
		return s.defaults[name] == nil
	default:
		return slices.Contains(*s.Forward, name)
	}
}

// mergeParameters returns the step's parameters, overlaid with those of a request that it forwards.
// The result may be the step's own map, so the caller must not change it.
func (s *step) mergeParameters(given map[string]any) map[string]any {
	merged := s.defaults
	cloned := false
	for name, value := range given {
		if value == nil || !s.forwards(name) {
			continue
		}
		if !cloned {
			merged = maps.Clone(merged)
			cloned = true
		}
		merged[name] = value
	}
	return merged
}

// isRandom is the step's Traits.IsRandom. It goes by the parameters that the usual servers of language models have.
func (s *step) isRandom(given map[string]any) bool {
	parameters := s.mergeParameters(given)
	temperature, _ := parameters["temperature"].(float64)
	samples := temperature > 0 || parameters["do_sample"] == true
	seeded := parameters["seed"] != nil || parameters["random_seed"] != nil
	return samples && !seeded
}

// callParameters are parameters in the form in which one model takes them.
type callParameters struct {
	plain  kserve.Parameters
	inputs []kserve.Tensor // the parameters that name an input of the model, as tensors for one row
}

// convertParameters follows Triton's generate route: a parameter that names an input becomes that tensor.
func (b *binding) convertParameters(parameters map[string]any) (callParameters, error) {
	var converted callParameters
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		var err error
		if index := servers.Index(b.model.Inputs, name); index >= 0 {
			err = converted.addInput(b, index, parameters[name])
		} else {
			err = converted.addPlain(name, parameters[name])
		}
		if err != nil {
			return callParameters{}, err
		}
	}
	if count := len(converted.plain); count > kserve.MaxParameters {
		return callParameters{}, dag.Errorf(dag.Invalid, "there are %d parameters, and the limit is %d", count, kserve.MaxParameters)
	}
	return converted, nil
}

func (p *callParameters) addInput(b *binding, index int, value any) error {
	input := b.model.Inputs[index]
	if b.inputs[index].port >= 0 {
		return dag.Errorf(dag.Invalid, "parameter %q names an input of the model that the step wires", input.Name)
	}
	rowType := input.Type
	if b.model.Batched && !rowType.AnyRank {
		rowType.Shape = rowType.Shape[1:]
	}
	row, err := parameterTensor(value, rowType)
	if err != nil {
		return dag.Errorf(dag.Invalid, "parameter %q: %w", input.Name, err)
	}
	p.inputs = append(p.inputs, kserve.Tensor{Name: input.Name, Value: row})
	return nil
}

func (p *callParameters) addPlain(name string, value any) error {
	switch v := value.(type) {
	case float64:
		if v == math.Trunc(v) && math.Abs(v) <= tensorjson.MaxExact {
			value = int64(v)
		}
	case []any, map[string]any:
		return dag.Errorf(dag.Invalid, "parameter %.80q must be a number, a string, true or false: Triton takes no other", name)
	}
	if p.plain == nil {
		p.plain = kserve.Parameters{}
	}
	p.plain[name] = value
	return nil
}

// parameterTensor makes a tensor from a JSON value, which may lack leading axes of 1. An object becomes its text.
func parameterTensor(value any, want tensor.Type) (tensor.Tensor, error) {
	isText := want.DType.IsText()
	text, err := json.Marshal(value)
	if _, isObject := value.(map[string]any); isObject && isText && err == nil {
		text, err = json.Marshal(string(text))
	}
	if err != nil {
		return tensor.Tensor{}, err
	}

	missingAxes := max(0, want.Rank()-tensorjson.Depth(text))
	if slices.ContainsFunc(want.Shape[:missingAxes], func(size int) bool { return size > 1 }) {
		missingAxes = 0 // so that the error shows the whole shape
	}
	want.Shape = want.Shape[missingAxes:]
	if isText {
		want.DType = tensor.String
	}
	parsed, err := tensorjson.Parse(text, want)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if isText {
		parsed = parsed.As(tensor.Bytes)
	}
	return parsed.Reshape(append(ones(missingAxes), parsed.Shape()...)...)
}

// addTo gives a request the plain parameters, and each of its rows the inputs.
func (p callParameters) addTo(request *kserve.Request, batched bool) (err error) {
	request.Parameters = p.plain
	rows := rowsOf(request)
	for _, input := range p.inputs {
		if batched {
			input.Value, err = tensor.Stack(slices.Repeat([]tensor.Tensor{input.Value}, rows)...)
			if err != nil {
				return err
			}
		}
		// The request may have zeros for token_type_ids already.
		request.Inputs = slices.DeleteFunc(request.Inputs, func(t kserve.Tensor) bool { return t.Name == input.Name })
		request.Inputs = append(request.Inputs, input)
	}
	return nil
}

// rowsOf returns the rows in a request for a model that has a batch axis.
func rowsOf(request *kserve.Request) int {
	if len(request.Inputs) == 0 || request.Inputs[0].Value.Rank() == 0 {
		return 1
	}
	return request.Inputs[0].Value.Dim(0)
}
