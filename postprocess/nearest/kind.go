package nearest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind nearest.
var Kind = dag.Kind{
	Name: "nearest",
	Doc: "Classifies with no training. It takes `embedding`, and gives the `label` of the example that is nearest " +
		"to it, with their cosine as `score`.",
	New: func() dag.Config { return &config{} },
}

type config struct {
	Embedder string            `key:"embedder,required" doc:"The ensemble that embeds the examples, at load and whenever a remote or Python model in it changes. It takes one text, and its first output is a vector."`
	Labels   dag.Map[[]string] `key:"labels,required" doc:"Example texts for each label."`
}

var anyVector = tensor.TypeOf(tensor.AnyFloat, tensor.Variable)

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	var errs []error
	if len(c.Labels) == 0 {
		errs = append(errs, dag.KeyErrorf("labels", "there are none"))
	}
	for _, label := range c.Labels {
		if len(label.Value) == 0 {
			errs = append(errs, dag.KeyErrorf("labels", "%q has no examples", label.Key))
		}
	}
	input := anyVector
	embedder, err := site.Ensemble(ctx, c.Embedder)
	var recheck time.Duration
	if err == nil {
		recheck = embedder.Recheck()
		input, err = checkEmbedder(embedder)
	}
	if err != nil {
		errs = append(errs, dag.KeyErrorf("embedder", "%w", err))
	}
	return dag.Signature{
		Inputs:    []dag.Port{{Name: "embedding", Type: input}},
		Outputs:   []dag.Port{{Name: "label", Type: tensor.TypeOf(tensor.String)}, {Name: "score", Type: tensor.TypeOf(tensor.FP32)}},
		Caching:   dag.Caching{Recheck: recheck},
		Footprint: &dag.Footprint{}, // so that the embedder is not loaded before it is demanded
		Open:      func(ctx context.Context) (dag.Step, error) { return open(ctx, embedder, c.Labels) },
	}, errors.Join(errs...)
}

// checkEmbedder returns the type of the vectors that can be compared with the embedder's.
func checkEmbedder(plan *dag.Plan) (tensor.Type, error) {
	if len(plan.Inputs()) == 0 || len(plan.Outputs()) == 0 {
		return anyVector, nil // a fault of that ensemble, which is reported there
	}
	if plan.SplitsTraffic() {
		return anyVector, fmt.Errorf("ensemble %q has a split among models, whose vectors cannot be compared: "+
			"give it one model", plan.Name())
	}
	if _, err := rowjson.TextInput(plan); err != nil {
		return anyVector, fmt.Errorf("ensemble %q must take one text", plan.Name())
	}
	switch first := plan.Outputs()[0]; {
	case !anyVector.Admits(first.Type):
		return anyVector, fmt.Errorf("the first output of %q must be a vector of floats, and %q is %s",
			plan.Name(), first.Name, first.Type)
	case first.Type.AnyRank:
		return anyVector, nil
	default:
		return tensor.TypeOf(tensor.AnyFloat, first.Type.Shape...), nil
	}
}
