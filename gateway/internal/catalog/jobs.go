package catalog

import (
	"slices"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Embedder is the ports of an ensemble that turns a text into a vector.
type Embedder struct{ Text, Vector int }

// EmbedderNeeds says which ensembles AsEmbedder accepts.
const EmbedderNeeds = `one required input, a text, and a vector of floats that is named "embedding" or is its only one`

// AsEmbedder reports whether an endpoint is one.
func AsEmbedder(candidate *endpoint.Endpoint) (e Embedder, ok bool) {
	plan := candidate.Plan
	texts := requiredTexts(plan)
	if len(texts) != 1 || !holdsOne(plan.Inputs()[texts[0]].Type) {
		return e, false
	}
	e = Embedder{texts[0], output(plan, "embedding", func(t tensor.Type) bool {
		shape := t.Shape
		for len(shape) > 1 && (shape[0] == 1 || shape[0] == tensor.Variable && candidate.MayKeepBatchAxis) {
			shape = shape[1:]
		}
		return t.DType.IsFloat() && (t.AnyRank || len(shape) == 1)
	})}
	return e, e.Vector >= 0
}

// Reranker is the ports of an ensemble that scores texts against a query.
type Reranker struct {
	Query, Text, Score int
	// List says that one row has all the texts, and gets a vector of scores. Those are of the texts that the output
	// Indexes names or, if that is -1, of each in order.
	List    bool
	Indexes int
}

// RerankerNeeds says which ensembles AsReranker accepts.
const RerankerNeeds = `two required inputs, a query and a text, ` +
	`and a float that is named "logit" or "score" or is its only one, with no "label" beside it`

// AsReranker reports whether an endpoint is one.
func AsReranker(candidate *endpoint.Endpoint) (r Reranker, ok bool) {
	plan := candidate.Plan
	texts := requiredTexts(plan)
	inputs := plan.Inputs()
	// Beside a label, a score is that of whichever label won, and says nothing of relevance.
	if len(texts) != 2 || named(plan, "label") >= 0 {
		return r, false
	}
	r.Query = texts[0]
	r.Text = texts[1]
	if inputs[r.Text].Name == "query" {
		r.Query, r.Text = r.Text, r.Query
	}
	if !holdsOne(inputs[r.Query].Type) || !holdsOne(inputs[r.Text].Type) {
		return r, false
	}
	r.Score = named(plan, "scores")
	r.Indexes = named(plan, "indexes")
	r.List = r.Score >= 0 && slices.Equal(inputs[r.Text].Type.Shape, []int{tensor.Variable})
	if r.List {
		return r, plan.Outputs()[r.Score].Type.DType.IsFloat() && (r.Indexes < 0 || plan.Outputs()[r.Indexes].Type.DType.IsInteger())
	}
	isScore := func(t tensor.Type) bool { return t.DType.IsFloat() && holdsOne(t) }
	r.Indexes = -1
	// A score beside a logit has had its sigmoid already.
	r.Score = output(plan, "logit", isScore)
	if r.Score < 0 {
		r.Score = output(plan, "score", isScore)
	}
	return r, r.Score >= 0
}

// Fitting returns the names of the endpoints that AsEmbedder or AsReranker accepts.
func Fitting[T any](endpoints []*endpoint.Endpoint, as func(*endpoint.Endpoint) (T, bool)) (names []string) {
	for _, e := range endpoints {
		if _, ok := as(e); ok {
			names = append(names, e.Name)
		}
	}
	return names
}

// Text returns one text as a value of an input that the functions above have chosen.
func Text(port dag.Port, text string) tensor.Tensor {
	return tensor.New([]string{text}, slices.Repeat([]int{1}, port.Type.Rank())...).As(port.Type.DType)
}

// requiredTexts returns the required inputs, if all are texts.
func requiredTexts(plan *dag.Plan) (ports []int) {
	for i, in := range plan.Inputs() {
		if in.Optional {
			continue
		}
		if in.Type.DType != tensor.String && in.Type.DType != tensor.Bytes {
			return nil
		}
		ports = append(ports, i)
	}
	return ports
}

// holdsOne reports whether a value of a type may have just one element.
func holdsOne(t tensor.Type) bool {
	return !slices.ContainsFunc(t.Shape, func(size int) bool { return size != 1 && size != tensor.Variable })
}

func named(plan *dag.Plan, name string) int {
	return slices.IndexFunc(plan.Outputs(), func(port dag.Port) bool { return port.Name == name })
}

// output returns the output of a name if that fits, or else the only one that does, or else -1.
func output(plan *dag.Plan, name string, fits func(tensor.Type) bool) int {
	var fitting []int
	for i, port := range plan.Outputs() {
		if !port.Hidden && fits(port.Type) {
			if port.Name == name {
				return i
			}
			fitting = append(fitting, i)
		}
	}
	if len(fitting) != 1 {
		return -1
	}
	return fitting[0]
}
