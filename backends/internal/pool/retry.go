package pool

import (
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag/retry"
)

// maxBudgetedRetries bounds the retries of one call that are taken from the budget.
const maxBudgetedRetries = 2

// Policy says when a call may be sent more than once.
type Policy struct {
	// Hedge, if not zero, has a second replica asked too when the first takes longer.
	// Without it, that is done only when the first seems to hang.
	Hedge time.Duration
	// AtMostOnce says that the call has side effects, so it is never hedged, and retried only if it certainly did not run.
	AtMostOnce bool
	// Unhedged says that the call may have side effects, so it is sent again only after it has failed.
	Unhedged bool
}

func (p Policy) mayHedge() bool { return !p.AtMostOnce && !p.Unhedged }

// Do sends a call to a replica, and on a failure to others, as far as the policy and the model's budget allow.
// It reports false if the call has no replica.
func Do[R Member, T any](ctx context.Context, call Call[R, T], policy Policy) (_ Outcome[R, T], ok bool) {
	replicas := call.Replicas()
	if len(replicas) == 0 {
		return Outcome[R, T]{}, false
	}

	r := &retrier[R, T]{call: call, policy: policy, budget: replicas[0].base().Budget()}
	outcome := r.tryFirst(ctx, replicas)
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
	budget *retry.Budget

	tried    []R
	failed   []R  // the replicas that are at fault if another one answers
	lost     bool // an attempt has lost its server
	budgeted int  // retries taken from the budget
}

// tryFirst makes the first attempt: on the best replica, or now and then on a stalled one, to see if it has recovered.
func (r *retrier[R, T]) tryFirst(ctx context.Context, replicas []R) Outcome[R, T] {
	if !r.policy.mayHedge() {
		if stalled, due := pickTrial(replicas, unguardedTrial); due {
			return r.try(ctx, stalled)
		}
	} else if stalled, due := pickTrial(replicas, guardedTrial); due && r.budget.Take() {
		r.tried = append(r.tried, stalled)
		return r.tryHedged(ctx, stalled, trialDelay(ctx, paceOf(replicas, nil, now())), true)
	}
	best, _ := pick(replicas, nil)
	return r.try(ctx, best)
}

func (r *retrier[R, T]) mayRetry(ctx context.Context, last Outcome[R, T]) bool {
	switch {
	case last.Err == nil, last.Committed, last.Refused, ctx.Err() != nil:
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

	if class == SharedError {
		apart := last.Replica.base().model.apart
		select {
		case apart <- struct{}{}:
			defer func() { <-apart }()
		case <-ctx.Done():
			return last, false
		}
	}
	r.lost = r.lost || class == Unreachable
	next, found := r.pickNext(last)
	if !found || !r.pay(last.Failure, next) {
		return last, false
	}

	last.Replica.base().recordRetry(ctx, last.Failure.Label)
	outcome := r.try(ctx, next)
	if class == ModelError && outcome.Failure.Class == ModelError && (outcome.Refused || !r.hasUntriedThatAnswers()) {
		last.Replica.base().refusals.confirm()
		outcome.Replica.base().refusals.confirm()
		outcome.Refused = true
	}
	return outcome, true
}

// pickNext returns the replica for a retry. The same one will do for a new connection, or for a call in other company.
func (r *retrier[R, T]) pickNext(last Outcome[R, T]) (_ R, found bool) {
	replicas := r.call.Replicas()
	next, found := pick(replicas, r.tried)
	sameWillDo := last.Failure.Class == Unreachable || last.Failure.Class == SharedError
	if (!found || next.base().stalls.passedOver()) && sameWillDo && slices.Contains(replicas, last.Replica) {
		return last.Replica, true
	}
	return next, found
}

func (r *retrier[R, T]) hasUntriedThatAnswers() bool {
	return slices.ContainsFunc(r.call.Replicas(), func(other R) bool {
		return other.base().answeredAt.Load() != 0 && !slices.Contains(r.tried, other)
	})
}

// pay takes a retry after a failure from the budget, and reports whether it may be made on the next replica.
func (r *retrier[R, T]) pay(failure Failure, next R) bool {
	// A call that a server did not run, or lost with all its others, adds no load that the pool did not have.
	if failure.Class == Unreachable || (failure.Class == Missing && failure.NotRun) {
		return true
	}
	if next.base().stalls.passedOver() { // the error at hand is better than a wait for the deadline
		return false
	}
	r.budgeted++
	return r.budgeted <= maxBudgetedRetries && r.budget.Take()
}

// try makes an attempt on a replica, and hedges it if the call may run twice and has another replica to go to.
func (r *retrier[R, T]) try(ctx context.Context, member R) Outcome[R, T] {
	r.tried = append(r.tried, member)
	replicas := r.call.Replicas()
	if !r.policy.mayHedge() || len(replicas) <= len(r.tried) {
		return Attempt(ctx, r.call, member)
	}

	replica := member.base()
	at := now()
	usual := paceOf(replicas, replica, at)
	if usual.average == 0 {
		usual = paceOf(replicas, nil, at)
	}
	delay := hedgeDelay(ctx, usual, replica.server.pool.options.HealthTimeout)
	if r.policy.Hedge > 0 {
		delay = min(delay, r.policy.Hedge)
	}
	return r.tryHedged(ctx, member, delay, false)
}
