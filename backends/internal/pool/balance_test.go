package pool

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	usual   = 5 * time.Millisecond
	forever = 1000 * time.Hour
)

// fleet is one model on three servers, in a test's fake time.
type fleet struct {
	replicas []*Replica
	// delays has, for each server, what it takes in place of a call's own cost, or zero.
	delays [3]atomic.Int64
	broken [3]atomic.Bool
	calls  [3]atomic.Int64
}

func withFleet(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	realOrigin := clockOrigin
	defer func() { clockOrigin = realOrigin }()
	synctest.Test(t, func(t *testing.T) {
		clockOrigin = time.Now()
		p := New(Options{HealthTimeout: 1300 * time.Millisecond, EjectFor: 30 * time.Second, SlowStart: time.Second}, fake{}, testTelemetry)
		f := &fleet{}
		for range f.calls {
			server := &Server{pool: p}
			server.up.Store(&uptime{t.Context()})
			f.replicas = append(f.replicas, server.NewReplica("m", "1"))
		}
		test(t, f)
	})
}

// input is a call of the fleet's model.
type input struct {
	*fleet
	cost time.Duration
	bad  bool
	// failsFast says that a broken server does not take the call's cost.
	failsFast bool
	// pause, if not 0, is the time between the chunks of a stream.
	pause  time.Duration
	chunks *atomic.Int64 // if not nil, the answer is a stream, whose chunks are counted here
}

func (in input) Replicas() []*Replica { return in.replicas }

func (in input) Send(ctx context.Context, replica *Replica, progress *Progress) Reply[string] {
	at := slices.Index(in.replicas, replica)
	in.calls[at].Add(1)
	if in.failsFast && in.broken[at].Load() {
		return Reply[string]{Err: fakeError{Class: ModelError}}
	}
	if !sleep(ctx, max(in.cost, time.Duration(in.delays[at].Load())), nil) {
		return Reply[string]{Err: ctx.Err()}
	}
	if in.bad || in.broken[at].Load() {
		return Reply[string]{Err: fakeError{Class: ModelError}}
	}
	if in.chunks == nil {
		return Reply[string]{}
	}
	for range 3 {
		if !progress.Chunk() {
			return Reply[string]{Err: context.Canceled}
		}
		in.chunks.Add(1)
		time.Sleep(max(usual, in.pause))
	}
	return Reply[string]{Committed: true}
}

// traffic is requests at even intervals.
type traffic struct {
	requests int
	interval time.Duration
	deadline time.Duration
	policy   Policy
	// vary, if not nil, changes each input.
	vary func(*input)
}

// send returns the number of requests that fail, and each server's calls as a share of the requests.
func (f *fleet) send(t *testing.T, load traffic) (failed int, shares [3]float64) {
	t.Helper()
	var failures atomic.Int64
	var callers sync.WaitGroup
	for range load.requests {
		in := input{fleet: f, cost: usual}
		if load.vary != nil {
			load.vary(&in)
		}
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), load.deadline)
			defer cancel()
			if outcome, _ := Do(ctx, in, load.policy); outcome.Err != nil {
				failures.Add(1)
			} else {
				f.replicas[0].Budget().Earn(1)
			}
		})
		time.Sleep(load.interval)
	}
	callers.Wait()
	for i := range shares {
		shares[i] = float64(f.calls[i].Swap(0)) / float64(load.requests)
	}
	return int(failures.Load()), shares
}

// eachTraffic runs a test at low and high rates, with short and long deadlines, for calls that may and may not run twice.
func eachTraffic(t *testing.T, test func(*testing.T, *fleet, traffic)) {
	t.Helper()
	for _, interval := range []time.Duration{time.Millisecond, time.Minute} {
		for _, deadline := range []time.Duration{7 * time.Millisecond, 50 * time.Millisecond, 30 * time.Second} {
			for _, once := range []bool{false, true} {
				load := traffic{requests: 1000, interval: interval, deadline: deadline, policy: Policy{AtMostOnce: once}}
				t.Run(fmt.Sprintf("every %s within %s, once %t", interval, deadline, once), func(t *testing.T) {
					withFleet(t, func(t *testing.T, f *fleet) { test(t, f, load) })
				})
			}
		}
	}
}

func TestAHungServerFailsFewCallsAndComesBack(t *testing.T) {
	eachTraffic(t, func(t *testing.T, f *fleet, load traffic) {
		for _, when := range []string{"from the start", "again"} {
			f.delays[0].Store(int64(forever))
			failed, _ := f.send(t, load)
			canBeSaved := !load.policy.AtMostOnce && load.deadline > 3*usual
			if failed >= load.requests/100 || (canBeSaved && failed > 0) {
				t.Errorf("hung %s: %d calls failed", when, failed)
			}

			f.delays[0].Store(0)
			f.send(t, load)
			if failed, shares := f.send(t, load); failed > 0 || shares[0] < 0.25 {
				t.Errorf("after it has recovered, %d calls failed, and the shares are %v", failed, shares)
			}
		}
	})
}

func TestASlowServerGetsFewCallsAndComesBack(t *testing.T) {
	eachTraffic(t, func(t *testing.T, f *fleet, load traffic) {
		f.delays[0].Store(int64(200 * usual))
		if failed, shares := f.send(t, load); failed >= load.requests/100 || shares[0] >= 0.03 {
			t.Errorf("%d calls failed, and the shares are %v", failed, shares)
		}
		f.delays[0].Store(0)
		f.send(t, load)
		if _, shares := f.send(t, load); shares[0] < 0.25 {
			t.Errorf("after it has recovered, the shares are %v", shares)
		}
	})
}

func TestEqualServersShareCallsWhoseCostVaries(t *testing.T) {
	for _, longShare := range []float64{0.02, 0.3} {
		for _, deadline := range []time.Duration{50 * time.Millisecond, 30 * time.Second} {
			for _, once := range []bool{false, true} {
				withFleet(t, func(t *testing.T, f *fleet) {
					random := rand.New(rand.NewPCG(5, 6))
					load := traffic{requests: 4000, interval: 10 * time.Millisecond, deadline: deadline, policy: Policy{AtMostOnce: once}}
					load.vary = func(in *input) {
						in.cost = time.Duration((0.2 + 2*random.Float64()) * float64(usual))
						if random.Float64() < longShare {
							in.cost *= 100
						}
					}
					_, shares := f.send(t, load)
					if slices.Min(shares[:]) < 0.1 || shares[0]+shares[1]+shares[2] > 1.05+longShare {
						t.Errorf("with %v of long inputs, within %s, once %t: the shares are %v", longShare, deadline, once, shares)
					}
				})
			}
		}
	}
}

func TestAHedgedStreamIsPassedOnOnce(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.delays[0].Store(int64(forever))
		f.delays[1].Store(int64(usual + time.Millisecond)) // its chunk comes together with that of a hedge
		var chunks atomic.Int64
		failed, _ := f.send(t, traffic{
			requests: 50, interval: time.Second, deadline: time.Second, policy: Policy{Hedge: time.Millisecond},
			vary: func(in *input) { in.chunks = &chunks },
		})
		if int(chunks.Load()) != 3*(50-failed) || failed > 1 {
			t.Errorf("%d chunks were passed on, and %d of 50 streams failed", chunks.Load(), failed)
		}
	})
}

func TestARefusalIsBelievedUntilOnlyOneServerGivesIt(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		good := traffic{requests: 300, interval: 20 * time.Millisecond, deadline: time.Second}
		bad := good
		bad.vary = func(in *input) { in.bad = true }
		f.send(t, good)
		if _, shares := f.send(t, bad); shares[0]+shares[1]+shares[2] > 1.001 {
			t.Errorf("refused calls were sent again: the shares are %v", shares)
		}
		f.send(t, good)
		f.broken[0].Store(true)
		if failed, _ := f.send(t, good); failed > 3 || f.replicas[0].State() != "ejected" {
			t.Errorf("%d calls failed, and the broken server is %s", failed, f.replicas[0].State())
		}
	})
}

func TestRetriesKeepToTheBudget(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		call := failingCall{replicas: f.replicas, reply: Reply[string]{Err: fakeError{Class: Overloaded}}}
		retries := 0
		for range 1000 {
			outcome, _ := Do(t.Context(), call, Policy{})
			retries += outcome.Attempts - 1
			time.Sleep(10 * time.Millisecond)
		}
		if retries < 128 || retries > 128+10*20 {
			t.Errorf("ten seconds of failures had %d retries", retries)
		}
	})
}

func TestSeriesAvoidAHungServerAndReturnToIt(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		start := func(count int) (failed int, last *Replica) {
			for range count {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				last = Pin(f.replicas, func(r *Replica) uint64 { return uint64(3 - slices.Index(f.replicas, r)) })
				if Attempt(ctx, input{fleet: f, cost: usual}, last).Err != nil {
					failed++
				}
				cancel()
			}
			return failed, last
		}
		f.delays[0].Store(int64(forever))
		if failed, _ := start(1000); failed != 3 {
			t.Errorf("%d series failed, want two and one trial", failed)
		}
		f.delays[0].Store(0)
		if _, last := start(1000); last != f.replicas[0] {
			t.Error("the server has not got its series back")
		}
	})
}

func TestAHedgesErrorDoesNotEndACallThatIsOnlyLong(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.send(t, traffic{requests: 200, interval: time.Second, deadline: time.Minute})
		var call sync.WaitGroup
		call.Go(func() {
			outcome, _ := Do(t.Context(), input{fleet: f, cost: time.Second, failsFast: true}, Policy{})
			if outcome.Err != nil || outcome.Attempts != 2 {
				t.Errorf("after %d attempts: %v", outcome.Attempts, outcome.Err)
			}
		})
		synctest.Wait()
		for i := range f.calls { // the others break while the first server works
			f.broken[i].Store(f.calls[i].Load() == 0)
		}
		call.Wait()
	})
}

func TestOnlyACallThatMayBeHedgedSpendsTheBudget(t *testing.T) {
	for name, load := range map[string]traffic{
		"long streams": {vary: func(in *input) {
			in.chunks = new(atomic.Int64)
			in.pause = time.Second
		}},
		"long calls that are unhedged": {policy: Policy{Unhedged: true}, vary: func(in *input) { in.cost = time.Second }},
	} {
		withFleet(t, func(t *testing.T, f *fleet) {
			f.send(t, traffic{requests: 200, interval: time.Second, deadline: time.Minute})
			load.requests = 1000
			load.interval = 5 * time.Millisecond
			load.deadline = time.Minute
			var spare atomic.Bool
			time.AfterFunc(4*time.Second, func() { spare.Store(f.replicas[0].Budget().Take()) })
			if failed, shares := f.send(t, load); failed > 0 || shares[0]+shares[1]+shares[2] > 1.0001 || !spare.Load() {
				t.Errorf("%s: %d failed, the shares are %v, and the budget has some to spare: %t", name, failed, shares, spare.Load())
			}
		})
	}
}
