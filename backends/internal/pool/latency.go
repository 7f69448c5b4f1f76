package pool

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// fallWeight is the inverse of the weight that a quicker answer has in the moving average.
	fallWeight = 8
	// fadeWeight is the inverse of the part that a slow replica's average loses each time that the replica is passed over.
	// It fades by calls and not by time, so that the replica's share is the same at any rate of calls.
	fadeWeight = 50
	// The memory of a long call fades to half in longestHalfLife, or in minLongestHalfLife answers if those take longer.
	longestHalfLife    = time.Minute
	minLongestHalfLife = 32
)

// latency is how quickly a replica answers. For a stream, an answer is its first chunk.
// Its times are in nanoseconds, and zero before the first answer. An update that is lost to another does no harm.
type latency struct {
	answers atomic.Int64
	// average is a peak EWMA: it rises at once, and falls gradually.
	average atomic.Int64
	last    atomic.Int64
	// longest is the longest recent answer, which says what an input can cost.
	longest   atomic.Int64
	longestAt atomic.Int64
}

// observe adds an answer. The average rises only after two slow ones in a row, since one may just have had a long input.
func (l *latency) observe(at, took int64) {
	took = max(1, took)
	l.observeLongest(at, took)
	if last := l.last.Swap(took); last != 0 {
		took = min(took, last)
	}
	if l.answers.Add(1) > 2 {
		average := l.average.Load()
		took = max(took, average-(average-took)/fallWeight)
	}
	l.average.Store(took)
}

// expected returns the average, or zero while that rests on one answer, which may have had to warm the model up.
func (l *latency) expected() time.Duration {
	if l.answers.Load() < 2 {
		return 0
	}
	return time.Duration(l.average.Load())
}

func (l *latency) observeLongest(at, took int64) {
	halvings := min(float64(at-l.longestAt.Swap(at))/float64(longestHalfLife), 1.0/minLongestHalfLife)
	l.longest.Store(max(took, int64(float64(l.longest.Load())*math.Exp2(-halvings))))
}

// fade lowers the average of a replica that gets no calls, so that it is tried again in the end.
func (l *latency) fade() { l.average.Add(-l.average.Load() / fadeWeight) }

// pace is what a model's calls take where it is quickest. It is zero if no replica has answered.
type pace struct{ average, longest time.Duration }

// paceOf returns the pace of the healthy replicas, without one that may be nil.
func paceOf[R Member](replicas []R, without *Replica, at int64) (best pace) {
	for _, member := range replicas {
		r := member.base()
		average := time.Duration(r.latency.average.Load())
		if r == without || average == 0 || r.weight(at) == 0 {
			continue
		}
		if best.average == 0 || average < best.average {
			best = pace{average: average, longest: time.Duration(r.latency.longest.Load())}
		}
	}
	return best
}
