package catalog

import (
	"slices"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Matcher reports whether an endpoint can do a task, and returns the indexes of the ports that the task uses.
type Matcher[Ports any] = func(*endpoint.Endpoint) (Ports, bool)

// Fitting returns the names of the endpoints that can do a task. match is AsEmbedder or AsReranker.
func Fitting[Ports any](endpoints []*endpoint.Endpoint, match Matcher[Ports]) (names []string) {
	for _, e := range endpoints {
		if _, ok := match(e); ok {
			names = append(names, e.Name)
		}
	}
	return names
}

// Embedder has the ports of an ensemble that turns a text into a vector.
type Embedder struct{ Text, Vector int }

// EmbedderNeeds tells a caller which ensembles AsEmbedder accepts.
const EmbedderNeeds = `one required input, a text, and a vector of floats that is named "embedding" or is its only one`

// AsEmbedder is the Matcher for embedding a text.
func AsEmbedder(e *endpoint.Endpoint) (Embedder, bool) {
	texts := requiredTexts(e.Plan)
	if len(texts) != 1 || !mayHoldOne(e.Plan.Inputs()[texts[0]].Type) {
		return Embedder{}, false
	}

	isUnitAxis := func(size int) bool { return size == 1 || (size == tensor.Variable && e.MayKeepBatchAxis) }
	isVector := func(t tensor.Type) bool {
		shape := t.Shape
		for len(shape) > 1 && isUnitAxis(shape[0]) {
			shape = shape[1:]
		}
		return t.DType.IsFloat() && (t.AnyRank || len(shape) == 1)
	}
	vector := chooseOutput(e.Plan, "embedding", isVector)
	return Embedder{Text: texts[0], Vector: vector}, vector >= 0
}

// Reranker has the ports of an ensemble that scores texts against a query.
type Reranker struct {
	Query, Text, Score int
	// List says that one row takes all the texts, and gives a vector of scores. Otherwise each text is a row.
	List bool
	// Indexes is the output that says which text each score of a List belongs to. If Indexes is -1, the scores are
	// in the order of the texts.
	Indexes int
}

// RerankerNeeds tells a caller which ensembles AsReranker accepts.
const RerankerNeeds = `two required inputs, a query and a text, ` +
	`and a float that is named "logit" or "score" or is its only one, with no "label" beside it`

// AsReranker is the Matcher for scoring texts against a query.
func AsReranker(e *endpoint.Endpoint) (Reranker, bool) {
	plan := e.Plan
	inputs := plan.Inputs()
	texts := requiredTexts(plan)
	// Beside a label, a score belongs to whichever label won, and says nothing of relevance.
	if len(texts) != 2 || outputNamed(plan, "label") >= 0 {
		return Reranker{}, false
	}

	r := Reranker{Query: texts[0], Text: texts[1], Indexes: -1}
	if inputs[r.Text].Name == "query" {
		r.Query, r.Text = r.Text, r.Query
	}
	if !mayHoldOne(inputs[r.Query].Type) || !mayHoldOne(inputs[r.Text].Type) {
		return Reranker{}, false
	}

	r.Score = outputNamed(plan, "scores")
	r.List = r.Score >= 0 && slices.Equal(inputs[r.Text].Type.Shape, []int{tensor.Variable})
	if r.List {
		r.Indexes = outputNamed(plan, "indexes")
		scoresFit := plan.Outputs()[r.Score].Type.DType.IsFloat()
		indexesFit := r.Indexes < 0 || plan.Outputs()[r.Indexes].Type.DType.IsInteger()
		return r, scoresFit && indexesFit
	}

	// The logit comes first, since a score beside it has had its sigmoid already.
	isScore := func(t tensor.Type) bool { return t.DType.IsFloat() && mayHoldOne(t) }
	r.Score = chooseOutput(plan, "logit", isScore)
	if r.Score < 0 {
		r.Score = chooseOutput(plan, "score", isScore)
	}
	return r, r.Score >= 0
}

// TextValue returns one text in the type and rank of an input that a Matcher has chosen.
func TextValue(port dag.Port, text string) tensor.Tensor {
	shape := slices.Repeat([]int{1}, port.Type.Rank())
	return tensor.New([]string{text}, shape...).As(port.Type.DType)
}

// requiredTexts returns the required inputs of a plan, or nil if one of them is no text.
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

// mayHoldOne reports whether a value of a type may have just one element.
func mayHoldOne(t tensor.Type) bool {
	return !slices.ContainsFunc(t.Shape, func(size int) bool { return size != 1 && size != tensor.Variable })
}

// outputNamed returns the index of an output, or -1.
func outputNamed(plan *dag.Plan, name string) int {
	return slices.IndexFunc(plan.Outputs(), func(port dag.Port) bool { return port.Name == name })
}

// chooseOutput returns the output that has a name if it fits, or else the only one that fits, or else -1.
func chooseOutput(plan *dag.Plan, name string, fits func(tensor.Type) bool) int {
	var fitting []int
	for i, port := range plan.Outputs() {
		if port.Hidden || !fits(port.Type) {
			continue
		}
		if port.Name == name {
			return i
		}
		fitting = append(fitting, i)
	}
	if len(fitting) != 1 {
		return -1
	}
	return fitting[0]
}
