package pool

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// A replica is slow once it takes slowFactor times as long as the quickest, and slowMargin more.
	// Smaller differences come and go with inputs and batches, so within them only the calls under way count.
	slowFactor = 3
	slowMargin = 2 * time.Millisecond
)

// pick returns the healthy replica with the lowest cost that has not been tried, and among equals a random one.
// If none is healthy, it chooses among the others. It reports false if all have been tried.
func pick[R Member](replicas, tried []R) (best R, ok bool) {
	at := now()
	quickest := paceOf(replicas, nil, at)
	var (
		bestCost    float64
		bestHealthy bool
		ties        int
	)
	for _, member := range replicas {
		if slices.Contains(tried, member) {
			continue
		}
		r := member.base()
		weight := r.weight(at)
		healthy := weight > 0
		cost := r.cost(at, quickest)
		if healthy && weight < 1 && rand.Float64() > weight { // a replica in its slow start sits most picks out
			cost /= minWeight * weight
		}

		switch {
		case ties == 0 || (healthy && !bestHealthy) || (healthy == bestHealthy && cost < bestCost):
			ties = 1
		case healthy == bestHealthy && cost == bestCost:
			ties++
		default:
			continue
		}
		if rand.IntN(ties) == 0 {
			best = member
			bestCost = cost
			bestHealthy = healthy
		}
	}
	return best, ties > 0
}

// cost is the replica's calls under way with one more, times how much slower it is than the quickest.
// Each call of cost counts as one more pick for the fading of a slow replica's latency.
func (r *Replica) cost(at int64, quickest pace) float64 {
	calls := r.calls.Load()
	expected := r.latency.expected()
	// A replica that hangs gives no answer to learn from, so its silence counts once that is longer than any input explains.
	silence := time.Duration(at - r.silentSince.Load())
	if r.unanswered.Load() > 0 && silence > quickest.longest {
		expected = max(expected, silence)
	}

	cost := float64(calls + 1)
	if quickest.average == 0 || expected <= slowFactor*quickest.average+slowMargin {
		return cost
	}
	if r.unanswered.Load() == 0 {
		r.latency.fade()
	}
	return cost * float64(expected) / float64(quickest.average)
}

// Pin returns the replica with the highest score, for a call that begins a series which must stay on one replica.
// It leaves out those that are ejected, unless all are, but now and then lets such a series be a replica's trial.
// Since other gateways should agree on the choice, it heeds neither latency nor a single stall.
func Pin[R Member](replicas []R, score func(R) uint64) R {
	ranked := slices.Clone(replicas)
	slices.SortStableFunc(ranked, func(a, b R) int { return cmp.Compare(score(b), score(a)) })
	at := now()
	for _, member := range ranked {
		r := member.base()
		if r.startWeight(at) > 0 && (!r.stalls.ejected() || r.stalls.admitTrial(at, unguardedTrial)) {
			return member
		}
	}
	return ranked[0]
}
