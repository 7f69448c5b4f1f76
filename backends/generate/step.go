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
	config      *config
	description *description
	tokenizer   *tokenizer.Tokenizer // nil if the model has none that loads

	replicas *engine.Replicas[replica]
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	began := time.Now()
	settings, err := s.config.with(req.Parameters)
	if err != nil {
		return nil, err
	}
	if len(settings.Stop) > 0 && s.tokenizer == nil {
		return nil, dag.Errorf(dag.Invalid, `parameter "stop" needs a tokenizer beside the model, and there is none that loads`)
	}
	rows := make([]dag.Row, len(req.Rows))
	var (
		jobs    []decode.Job
		origins []int
	)
	for i, in := range req.Rows {
		switch prompt, err := s.prompt(in.Values[0], in.Values[1]); {
		case err == nil:
			jobs = append(jobs, s.job(prompt, settings))
			origins = append(origins, i)
		case req.Partial:
			rows[i].Err = err
		default:
			return nil, &dag.RowError{Row: i, Err: err}
		}
	}
	replica, done := s.replicas.Pick(len(jobs))
	defer done()
	call, err := replica.scheduler.Submit(ctx, req, jobs)
	if err != nil {
		return nil, err
	}
	defer call.Close()
	answers := make([]decode.Progress, len(jobs))
	err = follow(ctx, req, call, answers, origins)
	call.Progress(answers) // which may have gone on while the caller was slow
	record(ctx, req.Scope.Metrics, began, answers)
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		rows[origins[i]] = rowOf(answer)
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

// follow passes on new tokens until every answer has ended. The batch does not wait for it: a slow reader gets
// larger pieces, and its tokens are all the memory that it holds.
func follow(ctx context.Context, req *dag.Request, call *decode.Call, answers []decode.Progress, origins []int) error {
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
				if err := req.Emit(origins[i], []tensor.Tensor{idsOf(answer.IDs[sent[i]:]), {}}); err != nil {
					return err
				}
				sent[i] = len(answer.IDs)
			}
			if answer.Err != nil && !req.Partial {
				return &dag.RowError{Row: origins[i], Err: answer.Err}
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

// prompt checks a row, and returns its tokens without their padding.
func (s *step) prompt(ids, mask tensor.Tensor) ([]int32, error) {
	from := 0
	to := ids.Len()
	if !mask.Absent() {
		if mask.Len() != ids.Len() {
			return nil, dag.Errorf(dag.Invalid, "input %q has %d tokens, and %q has %d: they must be the same", attentionMask, mask.Len(), inputIDs, ids.Len())
		}
		bits := mask.Int64s()
		for from < to && bits[from] == 0 {
			from++
		}
		for from < to && bits[to-1] == 0 {
			to--
		}
		if at := slices.IndexFunc(bits[from:to], func(bit int64) bool { return bit != 1 }); at >= 0 {
			return nil, dag.Errorf(dag.Invalid, "input %q has %d at token %d, expected 1 for the prompt and 0 only before or after it",
				attentionMask, bits[from+at], from+at)
		}
	}
	switch {
	case from == to:
		return nil, dag.Errorf(dag.Invalid, "input %q has no tokens", inputIDs)
	case to-from > s.config.MaxInputTokens:
		return nil, dag.Errorf(dag.Invalid, "input %q has %d tokens, and the step's max_input_tokens is %d", inputIDs, to-from, s.config.MaxInputTokens)
	}
	prompt := make([]int32, to-from)
	limit := s.description.Vocabulary()
	for i, id := range ids.Int64s()[from:to] {
		if id < 0 || id >= int64(limit) {
			return nil, dag.Errorf(dag.Invalid, "input %q has %d at token %d, and the model takes 0 to %d: use the model's own tokenizer",
				inputIDs, id, from+i, limit-1)
		}
		prompt[i] = int32(id)
	}
	return prompt, nil
}

func (s *step) job(prompt []int32, settings settings) decode.Job {
	end := &ending{ends: s.description.ends, left: settings.MaxNewTokens, stops: settings.Stop}
	if len(settings.Stop) > 0 {
		end.text = s.tokenizer.NewRawDecoder(false)
	}
	return decode.Job{Prompt: prompt, Sampling: settings.sampling(), Ends: end.next}
}

func (s *step) Close() error {
	var errs []error
	for _, r := range s.replicas.All {
		r.scheduler.Wait()
		errs = append(errs, r.model.Close())
	}
	return errors.Join(errs...)
}
