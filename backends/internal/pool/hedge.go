package pool

import (
	"context"
	"sync"
	"time"
)

// minHedgeShare is the inverse of the part of Options.HealthTimeout for which a call is left alone, if its deadline allows.
const minHedgeShare = 10

// hedgeDelay returns how long a call may wait for a replica before that is taken to hang: twice the longest that calls
// have lately taken elsewhere, or half the time to the deadline if few calls take that long.
func hedgeDelay(ctx context.Context, elsewhere pace, healthTimeout time.Duration) time.Duration {
	delay := healthTimeout
	if elsewhere.longest > 0 {
		delay = max(2*elsewhere.longest, healthTimeout/minHedgeShare)
	}
	if deadline, ok := ctx.Deadline(); ok {
		if half := time.Until(deadline) / 2; half > min(elsewhere.longest*5/4, slowFactor*elsewhere.average) {
			return min(delay, half)
		}
	}
	return delay
}

// trialDelay is hedgeDelay for a replica that is likely to hang. It always leaves another one the time to answer.
func trialDelay(ctx context.Context, elsewhere pace) time.Duration {
	delay := 2*elsewhere.average + slowMargin
	if deadline, ok := ctx.Deadline(); ok {
		return min(delay, (time.Until(deadline)-elsewhere.average)/2)
	}
	return delay
}

// A race is between the two attempts of a hedged call. The first to have an answer, or a chunk of one, wins.
type race struct {
	mu      sync.Mutex
	winner  *Replica
	running [2]entrant
	hedging sync.WaitGroup // the goroutine that may make the second attempt
}

type entrant struct {
	replica *Replica
	cancel  context.CancelFunc
}

// enter returns the context of an attempt, which ends once the other has won or the race is stopped.
func (r *race) enter(ctx context.Context, place int, replica *Replica) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running[place] = entrant{replica: replica, cancel: cancel}
	if r.winner != nil {
		cancel()
	}
	return ctx
}

// win reports whether a replica is the first to claim the race, and if so ends the other's attempt.
func (r *race) win(replica *Replica) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.winner == nil {
		r.winner = replica
		r.cancelAllBut(replica)
	}
	return r.winner == replica
}

func (r *race) isWon() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.winner != nil
}

func (r *race) cancelAllBut(replica *Replica) {
	for _, e := range r.running {
		if e.cancel != nil && e.replica != replica {
			e.cancel()
		}
	}
}

// tryHedged asks one replica and, if that takes longer than a delay, another. paid says that the budget has been
// charged for the second already. The first answer counts, or else the first replica's failure.
func (r *retrier[R, T]) tryHedged(ctx context.Context, first R, delay time.Duration, paid bool) Outcome[R, T] {
	race := new(race)
	// The hedge may wait for the budget, which it should stop doing once the first attempt has ended.
	waiting := race.enter(ctx, 0, first.base())
	var second *Outcome[R, T]
	race.hedging.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer race.hedging.Done()
		// A stream has won with its first chunk, and goes on for long after that.
		if !race.isWon() && (paid || r.budget.Await(waiting)) {
			second = r.hedge(ctx, race, first)
		}
	})

	outcome := r.runInRace(waiting, race, first, true)
	race.running[0].cancel()
	if !timer.Stop() {
		race.hedging.Wait()
	}

	hedgeWon := second != nil && race.winner == second.Replica.base()
	judgeStall(r.call, outcome, second != nil && second.abandoned && !hedgeWon)
	if hedgeWon {
		return *second
	}
	if second != nil && outcome.Err == nil { // the input takes long, which the second replica had no time to learn
		second.Replica.base().latency.observeLongest(now(), int64(outcome.Took))
	}
	return outcome
}

// hedge makes the second attempt of a race, and returns nil if no healthy replica is left for one.
func (r *retrier[R, T]) hedge(ctx context.Context, race *race, first R) *Outcome[R, T] {
	second, found := pick(r.call.Replicas(), r.tried)
	if !found || !second.base().Healthy() {
		return nil
	}
	ctx = race.enter(ctx, 1, second.base())
	defer race.running[1].cancel()
	if ctx.Err() != nil {
		return nil
	}
	r.tried = append(r.tried, second)
	first.base().recordRetry(ctx, "hedge")
	return new(r.runInRace(ctx, race, second, false))
}

// runInRace makes an attempt, and claims the race if that settles the call. A hedge's error does not, since its
// server may be the broken one.
func (r *retrier[R, T]) runInRace(ctx context.Context, race *race, member R, isFirst bool) Outcome[R, T] {
	outcome := attempt(ctx, r.call, member, race)
	if outcome.Err == nil || outcome.Refused && isFirst {
		race.win(member.base())
	}
	return outcome
}
