package pool

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// strikesToEject is the stalls from which a replica that is passed over counts as ejected, and the log says so.
	strikesToEject = 2
	// Inputs that outlast their deadlines stall on every replica. So stalls in a row are tolerated until, at the rate
	// at which calls are given up on other replicas, they would be less likely than stallOdds.
	stallOdds = 0.001
	// That rate is a moving average, in which a call has the weight 1/rateWeight. fullRate stands for every call.
	rateWeight = 32
	fullRate   = 1 << 30
	// minTrialInterval spaces a replica's trials at high rates of calls, since each may stay in its server's queue.
	minTrialInterval = time.Second
)

// trialSchedule is how many calls pass a stalled replica by before one is its trial. The number doubles with each strike.
type trialSchedule struct{ first, most int64 }

var (
	// A guarded trial has a second replica asked soon, so it costs its caller only a little time.
	guardedTrial = trialSchedule{first: 40, most: 80}
	// An unguarded trial is a call that may not run twice, and is lost if the replica still hangs.
	unguardedTrial = trialSchedule{first: 250, most: 2000}
)

// stallRecord keeps a replica that hangs from getting calls, until it answers a trial.
//
// A stall is a call that was given up, or answered elsewhere, after it had taken longer than calls do on other
// replicas, while its own answered nothing at all. A live server whose model is stuck shows no other sign.
type stallRecord struct {
	// inARow counts the stalls since the last answer, and strikes those of them that were not tolerated.
	// With a strike, the replica is passed over.
	inARow, strikes atomic.Int64
	passed          atomic.Int64 // the calls that have passed the replica by since its last trial
	rate            atomic.Int64 // of calls that are given up, while the replica is not passed over

	mu        sync.Mutex
	stalledAt int64
	trialAt   int64
}

func (s *stallRecord) passedOver() bool { return s.strikes.Load() > 0 }

func (s *stallRecord) ejected() bool { return s.strikes.Load() >= strikesToEject }

// add counts the stall of a call that began at a time, and reports whether that ejects the replica.
// Calls that hung together count once. rateElsewhere is from 0 to 1.
func (s *stallRecord) add(began, at int64, rateElsewhere float64) (ejects bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if began < s.stalledAt {
		return false
	}
	s.stalledAt = at
	if math.Pow(rateElsewhere, float64(s.inARow.Add(1))) > stallOdds {
		return false
	}
	s.passed.Store(0)
	s.trialAt = at
	return s.strikes.Add(1) == strikesToEject
}

// clear takes note of an answer to a call that began at a time, and reports whether that ends an ejection.
func (s *stallRecord) clear(began int64) (returns bool) {
	s.rate.Add(-s.rate.Load() / rateWeight)
	if s.inARow.Load() == 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if began < s.stalledAt {
		return false
	}
	s.inARow.Store(0)
	return s.strikes.Swap(0) >= strikesToEject
}

// admitTrial counts a call that would pass the replica by, and reports whether that call is to be its trial instead.
func (s *stallRecord) admitTrial(at int64, schedule trialSchedule) bool {
	strikes := s.strikes.Load()
	if strikes == 0 || s.passed.Add(1) < min(schedule.first<<min(strikes-1, 16), schedule.most) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at-s.trialAt < int64(minTrialInterval) {
		return false
	}
	s.passed.Store(0)
	s.trialAt = at
	return true
}

// pickTrial returns a stalled replica whose trial is due, if there is one.
func pickTrial[R Member](replicas []R, schedule trialSchedule) (due R, ok bool) {
	for _, member := range replicas {
		r := member.base()
		if !r.stalls.passedOver() || r.unanswered.Load() > 0 {
			continue
		}
		if at := now(); r.startWeight(at) > 0 && r.stalls.admitTrial(at, schedule) {
			return member, true
		}
	}
	return due, false
}

// judgeStall records an attempt that was given up, and counts it as a stall if it was one. alsoElsewhere says that a
// hedge got no answer either, so the input is the likelier cause. The last healthy replica is never passed over.
func judgeStall[R Member, T any](call Call[R, T], outcome Outcome[R, T], alsoElsewhere bool) {
	r := outcome.Replica.base()
	if !outcome.abandoned || outcome.Committed {
		return
	}
	if !r.stalls.passedOver() {
		r.stalls.rate.Add((fullRate - r.stalls.rate.Load()) / rateWeight)
	}
	if alsoElsewhere || r.answeredAt.Load() > outcome.began {
		return
	}

	at := now()
	replicas := call.Replicas()
	hasAlternative := false
	var rateElsewhere float64
	for _, member := range replicas {
		if other := member.base(); other != r && other.weight(at) > 0 {
			hasAlternative = true
			rateElsewhere = max(rateElsewhere, float64(other.stalls.rate.Load())/fullRate)
		}
	}
	if !hasAlternative {
		rateElsewhere = 1 // which tolerates every stall
	}
	isStall := outcome.Took > paceOf(replicas, r, at).average
	if isStall && r.stalls.add(outcome.began, at, rateElsewhere) {
		r.reportEjection("holds calls that others answer, and is ejected until it answers one in time")
	}
}
