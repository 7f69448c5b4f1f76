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

// Kind is the step kind classify.
var Kind = dag.Kind{
	Name: "classify",
	Doc: "Picks the best class. It takes `logits` (one for each class), and gives `label`, `score` and `index`. " +
		"With `top_k` above 1, each is a list, from the best down. `scores` has the score of every class, in their order.",
	New: func() dag.Config { return &config{TopK: 1, Activation: "softmax"} },
}

type config struct {
	Labels     json.RawMessage `key:"labels" file:"true" doc:"The names of the classes: a list, a mapping from index to name, or a file: a name on each line, a table with a label column, or a model's config.json. Left out, a label is its index."`
	TopK       int             `key:"top_k" min:"1" doc:"How many classes to give."`
	Activation string          `key:"activation" enum:"softmax,sigmoid,none" doc:"How logits become scores. Use sigmoid where several classes may hold at once, and none where the model gives probabilities."`
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	labels, err := labelfile.Read(ctx, site, c.Labels)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("labels", "%w", err)
	}
	s := &step{config: c, labels: labels}
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "logits", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable)}},
		Outputs: c.outputs(tensor.Variable),
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			classes := inputs[0].Type.Shape[0]
			if classes == tensor.Variable && labels != nil {
				classes = len(labels)
			}
			if err := s.checkClasses(classes); classes != tensor.Variable && err != nil {
				return nil, dag.KeyErrorf("labels", "%w", err)
			}
			return c.outputs(classes), nil
		},
		Open: dag.PerRow(s.run).Open,
	}, nil
}

func (c *config) outputs(classes int) []dag.Port {
	var shape []int
	if c.TopK > 1 {
		shape = []int{min(c.TopK, classes)}
	}
	return []dag.Port{
		{Name: "label", Type: tensor.TypeOf(tensor.String, shape...)},
		{Name: "score", Type: tensor.TypeOf(tensor.FP32, shape...)},
		{Name: "index", Type: tensor.TypeOf(tensor.Int64, shape...)},
		{Name: "scores", Type: tensor.TypeOf(tensor.FP32, classes)},
	}
}

type step struct {
	*config
	labels []string
}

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

func (s *step) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	logits := in.Values[0].Float64s()
	if err := s.checkClasses(len(logits)); err != nil {
		return err
	}
	if slices.ContainsFunc(logits, math.IsNaN) {
		return errors.New("a logit is NaN, so there is no best class")
	}
	all := logits
	switch s.Activation {
	case "softmax":
		all = Softmax(logits)
	case "sigmoid":
		all = Sigmoid(logits)
	}
	var (
		labels  []string
		scores  []float32
		indexes []int64
	)
	for _, class := range Top(logits, s.TopK) { // by logit, since scores may round to the same
		label := strconv.Itoa(class)
		if s.labels != nil {
			label = s.labels[class]
		}
		labels = append(labels, label)
		scores = append(scores, float32(all[class]))
		indexes = append(indexes, int64(class))
	}
	for port, list := range []tensor.Tensor{tensor.Vector(labels), tensor.Vector(scores), tensor.Vector(indexes)} {
		out.Values[port] = list
		if s.TopK == 1 {
			out.Values[port] = list.Index(0)
		}
	}
	out.Values[3] = tensor.Vector(tensor.Vector(all).Float32s())
	return nil
}
