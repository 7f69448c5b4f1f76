package triton

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/tensor"
)

// fallbackNote marks a row that a step's fallback answered. Such an answer is not the model's own.
const fallbackNote dag.NoteKind = "fallback"

type fallbackConfig struct {
	destination
	ONNX     string `key:"onnx" file:"true" doc:"An .onnx file with the model's inputs and outputs, which tutti runs itself."`
	Ensemble string `key:"ensemble" doc:"An ensemble with the model's inputs and outputs."`
}

// checkLocal checks a fallback that runs in tutti, as a step of its kind. It returns nil for a fallback on a pool.
func (c *fallbackConfig) checkLocal(ctx context.Context, site *dag.Site, onnx dag.Kind) (*dag.Signature, error) {
	onPool := c.destination != destination{}
	isONNX := c.ONNX != ""
	isEnsemble := c.Ensemble != ""

	var config dag.Config
	switch {
	case onPool && !isONNX && !isEnsemble:
		return nil, nil
	case isONNX && !onPool && !isEnsemble:
		// A fallback has no key with which to refuse TF32.
		config = newConfig(onnx, map[string]string{"model": c.ONNX, "precision": "fp32"})
	case isEnsemble && !onPool && !isONNX:
		config = newConfig(dag.EnsembleKind, map[string]string{"ensemble": c.Ensemble})
	default:
		return nil, dag.KeyErrorf("fallback", "expected one of {pool: NAME}, {onnx: FILE} and {ensemble: NAME}")
	}

	signature, err := config.Check(ctx, site)
	if err != nil {
		return nil, dag.KeyErrorf("fallback", "%w", err)
	}
	return &signature, nil
}

// newConfig returns a kind's default config, with some keys set to strings.
func newConfig(kind dag.Kind, keys map[string]string) dag.Config {
	config := kind.New()
	for _, field := range document.Fields(config) {
		if value, ok := keys[field.Key]; ok {
			field.Value.SetString(value)
		}
	}
	return config
}

// withLocalFallback returns the signature of the step when it has a fallback that runs in tutti, given the signature
// that it would have without. The step takes on the fallback's flow and traits, except IsRandom and SplitsTraffic.
func (s *step) withLocalFallback(own dag.Signature) dag.Signature {
	signature := dag.Adapt(*s.localFallback, dag.Adapter{
		Inputs:  own.Inputs,
		Outputs: own.Outputs,
		Bind:    own.Bind,
		Traits:  own.Traits,
		Wrap: func(_ context.Context, fallback dag.Step) (dag.Step, error) {
			s.fallback = fallback
			return s, nil
		},
	})
	// A fallback's answers are never cached, so one that samples must not keep the servers' answers out of the cache.
	signature.Caching = own.Caching
	signature.Traits.IsRandom = own.Traits.IsRandom
	// As with a fallback on a pool, other models are no split while they answer only when no server can.
	signature.Traits.SplitsTraffic = own.Traits.SplitsTraffic
	signature.Hooks.MakesMarks = false // a server's answers have none
	return signature
}

// begunError is the failure of a row that has had a response, and so cannot start again elsewhere.
type begunError struct{ error }

func (e begunError) Unwrap() error { return e.error }

// canFailOver reports whether another route, or the fallback, may take the rows that had an error.
func canFailOver(err error) bool {
	if err == nil {
		return false
	}
	_, begun := errors.AsType[begunError](err)
	return !begun && dag.CodeOf(err) == dag.Unavailable
}

// failOver takes the result of a request so far, and returns it with next's answers for the rows that no server could
// take. If next is a fallback, each of its answers gets a note that says so.
func failOver(ctx context.Context, req *dag.Request, rows []dag.Row, err error, next dag.Step, isFallback bool) ([]dag.Row, error) {
	if canFailOver(err) {
		rows = slices.Repeat([]dag.Row{{Err: err}}, len(req.Rows))
	} else if err != nil {
		return nil, err
	}
	var unanswered []int
	for i, row := range rows {
		if canFailOver(row.Err) {
			unanswered = append(unanswered, i)
		}
	}
	if len(unanswered) == 0 {
		return rows, nil
	}

	subset := req.Pick(unanswered)
	emitted := false
	if emit := subset.Emit; emit != nil {
		subset.Emit = func(row int, values []tensor.Tensor) error {
			emitted = true
			return emit(row, values)
		}
	}
	answers, err := subset.Run(ctx, next)
	if err != nil {
		_, ofOneRow := errors.AsType[*dag.RowError](err)
		if !ofOneRow && !emitted && canFailOver(err) {
			return rows, nil // the rows keep their first error, and may go further
		}
		return nil, err
	}

	for i := range answers {
		if isFallback && answers[i].Err == nil {
			message := "the fallback answered: " + rows[subset.Origin(i)].Err.Error()
			answers[i].Notes = append(answers[i].Notes, dag.Note{Kind: fallbackNote, Message: message})
		}
	}
	subset.PutBack(rows, answers)
	return rows, nil
}
