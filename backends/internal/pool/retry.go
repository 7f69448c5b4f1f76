package pool

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The retries and hedges under way may be one for every callsPerRetry calls under way, and always minRetries.
	callsPerRetry = 5
	minRetries    = 3
	// maxBudgetedRetries bounds the retries of one call that are taken from the budget.
	maxBudgetedRetries = 2
)

// retryBudget keeps retries and hedges from multiplying the load on servers that are already failing.
type retryBudget struct {
	calls, retries atomic.Int64 // under way
}

// acquire takes one retry from the budget, and reports whether there was one.
func (b *retryBudget) acquire() bool {
	if b.retries.Add(1) > max(minRetries, b.calls.Load()/callsPerRetry) {
		b.release()
		return false
	}
	return true
}

func (b *retryBudget) release() { b.retries.Add(-1) }

// Policy says when a call may be sent more than once.
type Policy struct {
	// Hedge, if not zero, has a second replica asked too when the first takes longer. It is not for a stream.
	Hedge time.Duration
	// AtMostOnce says that the call has side effects, so it is retried only if it certainly did not run.
	AtMostOnce bool
}

// Do sends a call to a replica, and on a failure to others, as far as the policy and the pool's budget allow.
// It reports false if the call has no replica.
func Do[R Member, T any](ctx context.Context, p *Pool, call Call[R, T], policy Policy) (_ Outcome[R, T], ok bool) {
	p.budget.calls.Add(1)
	defer p.budget.calls.Add(-1)
	first, ok := pick(call.Replicas(), nil)
	if !ok {
		return Outcome[R, T]{}, false
	}

	r := retrier[R, T]{call: call, policy: policy, budget: &p.budget}
	outcome := r.try(ctx, first)
	for again := true; again && r.mayRetry(ctx, outcome); {
		outcome, again = r.retry(ctx, outcome)
	}
	outcome.Attempts = len(r.tried)

	if outcome.Err == nil {
		for _, replica := range r.failed {
			if replica != outcome.Replica {
				replica.base().recordFailure()
			}
		}
	}
	return outcome, true
}

// retrier is the state of one call across its attempts.
type retrier[R Member, T any] struct {
	call   Call[R, T]
	policy Policy
	budget *retryBudget

	tried    []R
	failed   []R  // the replicas that are at fault if another one answers
	lost     bool // an attempt has lost its server
	budgeted int  // retries taken from the budget
}

func (r *retrier[R, T]) mayRetry(ctx context.Context, last Outcome[R, T]) bool {
	switch {
	case last.Err == nil, last.Committed, ctx.Err() != nil, last.Failure.Class == BadRequest:
		return false
	case last.Failure.Class == Unreachable && r.lost:
		return false // a call that is lost twice may be what kills the servers
	default:
		return !r.policy.AtMostOnce || last.Failure.NotRun
	}
}

// retry makes the next attempt. If there is no replica or no budget for one, it returns last and false.
func (r *retrier[R, T]) retry(ctx context.Context, last Outcome[R, T]) (Outcome[R, T], bool) {
	class := last.Failure.Class
	if class != Overloaded {
		r.failed = append(r.failed, last.Replica)
	}

	replicas := r.call.Replicas()
	next, found := pick(replicas, r.tried)
	if class == Unreachable {
		r.lost = true
		if !found && slices.Contains(replicas, last.Replica) {
			next = last.Replica // on a new connection
			found = true
		}
	}
	if !found {
		return last, false
	}

	// A call that a server did not run, or lost with all its others, adds no load that the pool did not have.
	if class != Missing && class != Unreachable {
		if r.budgeted == maxBudgetedRetries || !r.budget.acquire() {
			return last, false
		}
		defer r.budget.release()
		r.budgeted++
	}
	last.Replica.base().recordRetry(ctx, last.Failure.Label)
	return r.try(ctx, next), true
}

func (r *retrier[R, T]) try(ctx context.Context, replica R) Outcome[R, T] {
	r.tried = append(r.tried, replica)
	if r.policy.Hedge == 0 {
		return Attempt(ctx, r.call, replica)
	}
	return r.tryHedged(ctx, replica)
}

// tryHedged asks one replica and, if that is slow, another. The first success counts, or else the last failure.
func (r *retrier[R, T]) tryHedged(ctx context.Context, first R) Outcome[R, T] {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	call := r.call // the goroutines do not capture r, so that it stays on the stack of every unhedged call
	outcomes := make(chan Outcome[R, T], 2)
	attempts.Go(func() { outcomes <- Attempt(ctx, call, first) })
	select {
	case outcome := <-outcomes:
		return outcome
	case <-time.After(r.policy.Hedge):
	}

	second, found := pick(call.Replicas(), r.tried)
	if !found || !second.base().Healthy() || !r.budget.acquire() {
		return <-outcomes
	}
	defer r.budget.release()
	r.tried = append(r.tried, second)
	first.base().recordRetry(ctx, "hedge")
	attempts.Go(func() { outcomes <- Attempt(ctx, call, second) })
	if outcome := <-outcomes; outcome.Err == nil {
		return outcome
	}
	return <-outcomes
}
