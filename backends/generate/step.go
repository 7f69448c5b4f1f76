package generate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

type step struct {
	config    *config
	model     *description
	tokenizer *tokenizer.Tokenizer // nil if the model has none that loads

	replicas *engine.Replicas[replica]
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	began := time.Now()
	settings, err := s.config.withParameters(req.Parameters)
	if err != nil {
		return nil, err
	}
	if len(settings.Stop) > 0 && s.tokenizer == nil {
		return nil, dag.Errorf(dag.Invalid, `parameter "stop" needs a tokenizer beside the model, and there is none that loads`)
	}

	// Each valid row becomes a job.
	rows := make([]dag.Row, len(req.Rows))
	var jobs []decode.Job
	valid, err := req.Convert(rows, 0, func(values, _ []tensor.Tensor) error {
		prompt, err := s.readPrompt(values[0], values[1])
		if err != nil {
			return err
		}
		jobs = append(jobs, s.newJob(prompt, settings))
		return nil
	})
	if err != nil {
		return nil, err
	}

	replica, done := s.replicas.Pick(len(jobs))
	defer done()
	call, err := replica.scheduler.Submit(ctx, req, jobs)
	if err != nil {
		return nil, err
	}
	defer call.Close()

	answers := make([]decode.Progress, len(jobs))
	err = streamAnswers(ctx, valid, call, answers)
	call.Progress(answers) // the jobs may have gone on while the caller was slow
	recordAnswers(ctx, req.Scope.Metrics, began, answers)
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		rows[valid.Origin(i)] = rowOf(answer)
	}
	return rows, nil
}

func rowOf(answer decode.Progress) dag.Row {
	if answer.Err != nil {
		return dag.Row{Err: answer.Err}
	}
	row := dag.Row{Values: []tensor.Tensor{idsOf(answer.IDs), tensor.Scalar(answer.Reason)}}
	if answer.Reason == tokenLimit {
		message := fmt.Sprintf("the answer was cut at max_new_tokens, which is %d", len(answer.IDs))
		row.Notes = []dag.Note{{Kind: dag.Truncated, Message: message}}
	}
	return row
}

// streamAnswers passes on new tokens until every answer has ended. The batch does not wait for a slow reader, who gets
// larger chunks and holds no memory but the tokens.
func streamAnswers(ctx context.Context, req *dag.Subset, call *decode.Call, answers []decode.Progress) error {
	sent := make([]int, len(answers))
	for slices.ContainsFunc(answers, func(answer decode.Progress) bool { return !answer.Ended() }) {
		select {
		case <-call.Changed():
		case <-ctx.Done():
		}
		// In this order, so that a row that ended because its caller left is never taken for one that failed.
		call.Progress(answers)
		if err := ctx.Err(); err != nil {
			return err
		}

		for i, answer := range answers {
			if req.Emit != nil && len(answer.IDs) > sent[i] {
				if err := req.Emit(i, []tensor.Tensor{idsOf(answer.IDs[sent[i]:]), {}}); err != nil {
					return err
				}
				sent[i] = len(answer.IDs)
			}
			if answer.Err != nil && !req.Partial {
				return &dag.RowError{Row: req.Origin(i), Err: answer.Err}
			}
		}
	}
	return ctx.Err()
}

func idsOf(ids []int32) tensor.Tensor {
	wide := make([]int64, len(ids))
	for i, id := range ids {
		wide[i] = int64(id)
	}
	return tensor.Vector(wide)
}

func (s *step) newJob(prompt []int32, settings settings) decode.Job {
	end := &endDetector{endTokens: s.model.endTokens, tokensLeft: settings.MaxNewTokens, stops: settings.Stop}
	if len(settings.Stop) > 0 {
		end.decoder = s.tokenizer.NewRawDecoder(false)
	}
	return decode.Job{Prompt: prompt, Sampling: settings.sampling(), MaxTokens: settings.MaxNewTokens, Ends: end.next}
}

func (s *step) Close() error {
	var errs []error
	for _, r := range s.replicas.All {
		r.scheduler.Wait()
		errs = append(errs, r.model.Close())
	}
	return errors.Join(errs...)
}
