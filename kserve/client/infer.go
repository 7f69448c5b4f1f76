package client

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/kserve"
)

// Infer runs one inference. The memory of its tensors may be reused once it has succeeded. After a failure that
// memory may still be on its way out.
func (c *Client) Infer(ctx context.Context, r *kserve.Request) (response *kserve.Response, err error) {
	if err := checkModel(r.Model, r.Version); err != nil {
		return nil, err
	}
	retries := c.options.Retries
	servers := c.servers
	if inSequence(r) {
		retries = 0
		servers = servers[:1]
	} else if sharesInputs(r) || sharesOutputs(r) {
		servers = servers[:1]
	}

	first := int((c.roundRobin.Add(1) - 1) % uint64(len(servers)))
	for try := 0; ; try++ {
		response, err = c.inferOn(ctx, servers[(first+try)%len(servers)], r)
		if err == nil || try == retries || !isRetryable(err) {
			return response, err
		}
		if tries := try + 1; tries%len(servers) == 0 { // every server has been tried
			if err := backOff(ctx, tries/len(servers)); err != nil {
				return nil, err
			}
		}
	}
}

// inferOn makes one attempt on one server.
func (c *Client) inferOn(ctx context.Context, server transport, r *kserve.Request) (response *kserve.Response, err error) {
	err = c.attempt(ctx, func(ctx context.Context) (err error) {
		response, err = server.infer(ctx, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	if response.ID != r.ID && response.ID != "" && r.ID != "" {
		return nil, badReply("it answers request %.80q, and not %.80q", response.ID, r.ID)
	}
	return response, nil
}

func isRetryable(err error) bool {
	code := kserve.CodeOf(err)
	return code == kserve.Unreachable || code == kserve.NotReady || code == kserve.Overloaded
}

// backOff waits after some rounds of failed attempts: from 25 ms, doubling up to 800 ms, plus as much again at random.
func backOff(ctx context.Context, rounds int) error {
	pause := 25 * time.Millisecond << min(rounds-1, 5)
	select {
	case <-time.After(pause + rand.N(pause)):
		return nil
	case <-ctx.Done():
		return contextError(ctx.Err())
	}
}

// inSequence reports whether a request has a sequence id. As in Triton, an id of 0 or "" is none.
func inSequence(r *kserve.Request) bool {
	id, given := r.Parameters[kserve.SequenceID]
	if text, ok := id.(string); ok || !given {
		return text != ""
	}
	return fmt.Sprint(id) != "0"
}

func sharesInputs(r *kserve.Request) bool {
	return slices.ContainsFunc(r.Inputs, func(in kserve.Tensor) bool { return in.Shared != nil })
}

func sharesOutputs(r *kserve.Request) bool {
	return slices.ContainsFunc(r.Outputs, func(out kserve.Output) bool { return out.Shared != nil })
}

// cloneRequest returns a copy that later changes to the request's fields, lists, parameters and spans do not reach.
func cloneRequest(r *kserve.Request) *kserve.Request {
	own := *r
	own.Parameters = maps.Clone(r.Parameters)
	own.Inputs = slices.Clone(r.Inputs)
	own.Outputs = slices.Clone(r.Outputs)
	for i := range own.Inputs {
		in := &own.Inputs[i]
		in.Parameters = maps.Clone(in.Parameters)
		in.Shared = cloneSpan(in.Shared)
	}
	for i := range own.Outputs {
		out := &own.Outputs[i]
		out.Parameters = maps.Clone(out.Parameters)
		out.Shared = cloneSpan(out.Shared)
	}
	return &own
}

func cloneSpan(span *kserve.Shared) *kserve.Shared {
	if span == nil {
		return nil
	}
	own := *span
	own.Type.Shape = slices.Clone(span.Type.Shape)
	return &own
}

// A Call is an inference under way.
type Call struct {
	done chan struct{}
	answer
}

// InferAsync starts an inference and returns at once. The request may then be changed and used again.
func (c *Client) InferAsync(ctx context.Context, r *kserve.Request) *Call {
	call := &Call{done: make(chan struct{})}
	own := cloneRequest(r)
	go func() {
		defer close(call.done)
		call.response, call.err = c.Infer(ctx, own)
	}()
	return call
}

// Done returns a channel that is closed when the inference has ended.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns what Infer would have.
func (c *Call) Wait() (*kserve.Response, error) {
	<-c.done
	return c.response, c.err
}

// InferAll runs inferences up to 64 at a time, or one after another if any is in a sequence, and returns their
// responses in order. The first failure cancels the rest, and its error says which request it was.
func (c *Client) InferAll(ctx context.Context, requests ...*kserve.Request) ([]*kserve.Response, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	if slices.ContainsFunc(requests, inSequence) {
		group.SetLimit(1)
	}
	responses := make([]*kserve.Response, len(requests))
	for i, r := range requests {
		group.Go(func() (err error) {
			responses[i], err = c.Infer(ctx, r)
			if err != nil {
				return fmt.Errorf("request %d: %w", i, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return responses, nil
}
