package dag

import "context"

// EnsembleKind is the kind that runs another ensemble of the same config.
var EnsembleKind = Kind{
	Name: "ensemble",
	Doc: "Runs another ensemble of the same file. Its inputs and outputs are that ensemble's. " +
		"However many steps use an ensemble, its models are loaded once and batch the rows of all of them.",
	New: func() Config { return &ensembleConfig{} },
}

type ensembleConfig struct {
	Ensemble string `key:"ensemble,required" doc:"The name of the ensemble."`
}

func (c *ensembleConfig) Check(ctx context.Context, site *Site) (Signature, error) {
	plan, err := site.Ensemble(ctx, c.Ensemble)
	if err != nil {
		return Signature{}, KeyErrorf("ensemble", "%w", err)
	}
	signature := plan.signature()
	signature.Open = func(context.Context) (Step, error) { return nested{plan, site.Name + "."}, nil }
	return signature, nil
}

// nested reports the steps of a plan under the name of the step that calls it.
type nested struct {
	plan   *Plan
	prefix string
}

func (n nested) Run(ctx context.Context, req *Request) ([]Row, error) {
	return n.plan.Run(withStepPrefix(ctx, n.prefix), req)
}
