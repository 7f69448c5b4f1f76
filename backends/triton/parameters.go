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

// unforwarded are the parameters that speak to tutti, or that tutti sets itself.
var unforwarded = []string{dag.TimeoutParameter, kserve.SequenceID, kserve.SequenceStart, kserve.SequenceEnd, kserve.EmptyFinalResponse, "binary_data_output"}

// readDefaults decodes the key parameters as those of a request are.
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
		case slices.Contains(unforwarded, entry.Key):
			errs = append(errs, dag.KeyErrorf("parameters", "%q belongs to a request, and not to a step", entry.Key))
		}
		s.defaults[entry.Key] = value
	}
	return errors.Join(errs...)
}

// checkFixed refuses another value for a parameter of the step's. Where forward says which a caller may set, the rest
// may be meant for other steps, and are left out.
func (s *step) checkFixed(given map[string]any) error {
	if s.Forward != nil {
		return nil
	}
	for _, entry := range s.Parameters {
		if value := given[entry.Key]; value != nil && !reflect.DeepEqual(value, s.defaults[entry.Key]) {
			return dag.Errorf(dag.Invalid, "parameter %q is fixed by the config: leave it out, or list it under the step's key forward", entry.Key)
		}
	}
	return nil
}

// withScheduling adds to a request's parameters its priority and queue timeout, which the v2 routes keep apart from them.
func withScheduling(req *dag.Request) map[string]any {
	if req.Caller.PriorityLevel == 0 && req.Caller.QueueTimeout == 0 {
		return req.Parameters
	}
	all := map[string]any{}
	maps.Copy(all, req.Parameters)
	if req.Caller.PriorityLevel > 0 {
		all[kserve.Priority] = min(float64(req.Caller.PriorityLevel), tensorjson.MaxExact)
	}
	if req.Caller.QueueTimeout > 0 {
		all[kserve.QueueTimeout] = min(float64(max(1, req.Caller.QueueTimeout.Microseconds())), tensorjson.MaxExact)
	}
	return all
}

// forwards reports whether a caller may set a parameter.
func (s *step) forwards(name string) bool {
	switch {
	case slices.Contains(unforwarded, name):
		return false
	case s.Forward == nil:
		return s.defaults[name] == nil
	default:
		return slices.Contains(*s.Forward, name)
	}
}

// parameters returns the step's own, with those of a request that it forwards laid over them. It must not be changed.
func (s *step) parameters(given map[string]any) map[string]any {
	all := s.defaults
	shared := true
	for name, value := range given {
		if value == nil || !s.forwards(name) {
			continue
		}
		if shared {
			all = maps.Clone(all)
			shared = false
		}
		all[name] = value
	}
	return all
}

// samples goes by the names that the usual servers of language models have.
func (s *step) samples(given map[string]any) bool {
	all := s.parameters(given)
	temperature, _ := all["temperature"].(float64)
	return (temperature > 0 || all["do_sample"] == true) && all["seed"] == nil && all["random_seed"] == nil
}

// extras are what parameters add to each call of a model.
type extras struct {
	parameters kserve.Parameters
	inputs     []kserve.Tensor // for one row
}

// extras follows Triton's generate route: a parameter that names an input becomes that tensor.
func (f *fit) extras(parameters map[string]any) (e extras, _ error) {
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if at := servers.Index(f.model.Inputs, name); at >= 0 {
			if f.inputs[at].port >= 0 {
				return e, dag.Errorf(dag.Invalid, "parameter %q names an input of the model that the step wires", name)
			}
			value, err := asInput(parameters[name], f.model.Inputs[at].Type, f.model.Batched)
			if err != nil {
				return e, dag.Errorf(dag.Invalid, "parameter %q: %w", name, err)
			}
			e.inputs = append(e.inputs, kserve.Tensor{Name: name, Value: value})
			continue
		}
		value := parameters[name]
		switch v := value.(type) {
		case float64:
			if v == math.Trunc(v) && math.Abs(v) <= tensorjson.MaxExact {
				value = int64(v)
			}
		case []any, map[string]any:
			return e, dag.Errorf(dag.Invalid, "parameter %.80q must be a number, a string, true or false: Triton takes no other", name)
		}
		if e.parameters == nil {
			e.parameters = kserve.Parameters{}
		}
		e.parameters[name] = value
	}
	if len(e.parameters) > kserve.MaxParameters {
		return e, dag.Errorf(dag.Invalid, "there are %d parameters, and the limit is %d", len(e.parameters), kserve.MaxParameters)
	}
	return e, nil
}

// asInput makes a row of an input from a JSON value, which may lack leading axes of 1. An object becomes its text.
func asInput(value any, declared tensor.Type, batched bool) (t tensor.Tensor, _ error) {
	text, err := json.Marshal(value)
	if _, isObject := value.(map[string]any); isObject && err == nil && declared.DType.IsText() {
		text, err = json.Marshal(string(text))
	}
	if err != nil {
		return t, err
	}
	if batched && !declared.AnyRank {
		declared.Shape = declared.Shape[1:]
	}
	want := declared
	if want.DType.IsText() {
		want.DType = tensor.String
	}
	lacking := max(0, want.Rank()-tensorjson.Depth(text))
	if slices.ContainsFunc(want.Shape[:lacking], func(size int) bool { return size > 1 }) {
		lacking = 0
	}
	want.Shape = want.Shape[lacking:]
	t, err = tensorjson.Parse(text, want)
	if err != nil {
		return t, err
	}
	if declared.DType.IsText() {
		t = t.As(tensor.Bytes)
	}
	return t.Reshape(append(slices.Repeat([]int{1}, lacking), t.Shape()...)...)
}

// addTo gives a call its parameters, and each of its rows the inputs.
func (e extras) addTo(request *kserve.Request, batched bool) (err error) {
	request.Parameters = e.parameters
	rows := 1
	if len(request.Inputs) > 0 && request.Inputs[0].Value.Rank() > 0 {
		rows = request.Inputs[0].Value.Dim(0)
	}
	for _, in := range e.inputs {
		if batched {
			in.Value, err = tensor.Stack(slices.Repeat([]tensor.Tensor{in.Value}, rows)...)
			if err != nil {
				return err
			}
		}
		request.Inputs = slices.DeleteFunc(request.Inputs, func(t kserve.Tensor) bool { return t.Name == in.Name }) // zero token types
		request.Inputs = append(request.Inputs, in)
	}
	return nil
}
