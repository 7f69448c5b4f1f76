package classify

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/postprocess/internal/labelfile"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind classify. Its Doc goes into the reference, and New returns a config that holds the defaults.
var Kind = dag.Kind{
	Name: "classify",
	Doc: "Picks the best class. It takes `logits` (one for each class), and gives `label`, `score` and `index`. " +
		"With `top_k` above 1, each is a list, from the best down. `scores` has the score of every class, in their order.",
	New: func() dag.Config { return &config{TopK: 1, Activation: "softmax"} },
}

// config has a field for each key of the step. The tags name, check and document the keys.
type config struct {
	Labels     json.RawMessage `key:"labels" file:"true" doc:"The names of the classes: a list, a mapping from index to name, or a file: a name on each line, a table with a label column, or a model's config.json. Left out, a label is its index."`
	TopK       int             `key:"top_k" min:"1" doc:"How many classes to give."`
	Activation string          `key:"activation" enum:"softmax,sigmoid,none" doc:"How logits become scores. Use sigmoid where several classes may hold at once, and none where the model gives probabilities."`
}

// Check implements dag.Config. It runs when the config is loaded, and returns the step's ports and how to open it.
// A dag.KeyErrorf is reported at the line of the key that it names.
func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	labels, err := labelfile.Read(ctx, site, c.Labels)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("labels", "%w", err)
	}
	s := &step{config: c, labels: labels}
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "logits", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable)}},
		Outputs: c.outputs(tensor.Variable),
		Bind:    s.bind,
		Open:    dag.PerRow(s.run).Open,
	}, nil
}

// The positions of the output ports, in the signature and in a row's Values.
const (
	labelPort = iota
	scorePort
	indexPort
	scoresPort
)

// outputs returns the output ports for a number of classes, which is tensor.Variable while it is not known.
func (c *config) outputs(classes int) []dag.Port {
	var shape []int // a scalar
	if c.TopK > 1 {
		shape = []int{min(c.TopK, classes)}
	}
	return []dag.Port{
		labelPort:  {Name: "label", Type: tensor.TypeOf(tensor.String, shape...)},
		scorePort:  {Name: "score", Type: tensor.TypeOf(tensor.FP32, shape...)},
		indexPort:  {Name: "index", Type: tensor.TypeOf(tensor.Int64, shape...)},
		scoresPort: {Name: "scores", Type: tensor.TypeOf(tensor.FP32, classes)},
	}
}

// step is a checked config with what was read for it. Requests share a step, so nothing changes it after Check.
type step struct {
	*config
	labels []string // by class; nil if the config has none
}

// bind is given the type of the logits that are wired to the step, and returns the outputs with their exact types.
// Where the number of classes is known by then, a mistake is found at load and not at the first request.
func (s *step) bind(inputs []dag.Port) ([]dag.Port, error) {
	classes := inputs[0].Type.Shape[0]
	if classes == tensor.Variable && s.labels != nil {
		classes = len(s.labels)
	}
	if classes != tensor.Variable {
		if err := s.checkClasses(classes); err != nil {
			return nil, dag.KeyErrorf("labels", "%w", err)
		}
	}
	return s.outputs(classes), nil
}

// checkClasses returns an error unless the step can classify that many logits. The code dag.Invalid blames the request.
func (s *step) checkClasses(classes int) error {
	switch {
	case s.labels != nil && classes != len(s.labels):
		return dag.Errorf(dag.Invalid, "there are %d labels, and %d logits", len(s.labels), classes)
	case classes == 0:
		return dag.Errorf(dag.Invalid, "there are no logits")
	case classes == 1 && s.Activation == "softmax":
		return dag.Errorf(dag.Invalid, "the softmax of one logit is always 1: set activation to sigmoid or none")
	default:
		return nil
	}
}

// run classifies one row. An error fails only that row.
func (s *step) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	logits := in.Values[0].Float64s()
	if err := s.checkClasses(len(logits)); err != nil {
		return err
	}
	if slices.ContainsFunc(logits, math.IsNaN) {
		return errors.New("a logit is NaN, so there is no best class")
	}

	scores := s.activate(logits)
	best := Top(logits, s.TopK) // by logit, since different logits may round to the same score
	bestLabels := make([]string, len(best))
	bestScores := make([]float32, len(best))
	bestIndexes := make([]int64, len(best))
	for rank, class := range best {
		bestLabels[rank] = s.label(class)
		bestScores[rank] = float32(scores[class])
		bestIndexes[rank] = int64(class)
	}

	out.Values[labelPort] = s.listOrScalar(tensor.Vector(bestLabels))
	out.Values[scorePort] = s.listOrScalar(tensor.Vector(bestScores))
	out.Values[indexPort] = s.listOrScalar(tensor.Vector(bestIndexes))
	out.Values[scoresPort] = tensor.Vector(tensor.Vector(scores).Float32s())
	return nil
}

// activate returns the score of each class. It leaves the logits unchanged, since other steps may share their memory.
func (s *step) activate(logits []float64) []float64 {
	switch s.Activation {
	case "softmax":
		return Softmax(logits)
	case "sigmoid":
		return Sigmoid(logits)
	default:
		return logits
	}
}

// label returns the name of a class, or its index if the config has no labels.
func (s *step) label(class int) string {
	if s.labels == nil {
		return strconv.Itoa(class)
	}
	return s.labels[class]
}

// listOrScalar returns the only item of a list if top_k is 1, and otherwise the list.
func (s *step) listOrScalar(list tensor.Tensor) tensor.Tensor {
	if s.TopK == 1 {
		return list.Index(0)
	}
	return list
}
