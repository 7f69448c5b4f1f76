package pool

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

var testTelemetry = NewTelemetry("Test", MetricNames{
	CallDuration:   "test.duration",
	Retries:        "test.retries",
	Ejections:      "test.ejections",
	HealthyServers: "test.healthy",
	ServerUp:       "test.up",
	ServerCalls:    "test.calls",
})

func TestPick(t *testing.T) {
	pool := New(Options{SlowStart: time.Hour, EjectFor: time.Hour}, nil, testTelemetry)
	replicas := func(loads ...int64) (all []*Replica) {
		for _, load := range loads {
			replica := (&Server{pool: pool}).NewReplica("", "")
			replica.calls.Store(load)
			all = append(all, replica)
		}
		return all
	}
	expect := func(what string, all []*Replica, want ...float64) {
		t.Helper()
		const picks = 50_000
		got := map[*Replica]float64{}
		for range picks {
			picked, _ := pick(all, nil)
			got[picked] += 1.0 / picks
		}
		for i, replica := range all {
			if math.Abs(got[replica]-want[i]) > 0.02 { // nine deviations
				t.Errorf("%s: replica %d got %.3f of the calls, want %.3f", what, i, got[replica], want[i])
			}
		}
	}
	expect("idle", replicas(0, 0, 0), 1.0/3, 1.0/3, 1.0/3)
	expect("least loaded", replicas(9, 0, 5, 0), 0, 0.5, 0, 0.5)
	busy := replicas(0, 0)
	busy[0].server.load.Store(100)
	expect("busy with another model", busy, 0.5, 0.5)
	two := replicas(0, 0)
	two[0].startsAt.Store(now())
	expect("slow start", two, 0.05, 0.95)
	for range failuresToEject {
		two[0].recordFailure()
	}
	expect("ejected", two, 0, 1)
	expect("ejected, but the last", two[:1], 1)
	if _, found := pick(two, two); found {
		t.Error("a replica was tried twice")
	}
	if weight := two[0].weight(now() + int64(90*time.Minute)); math.Abs(weight-0.55) > 0.01 {
		t.Errorf("halfway through its return, the weight is %.2f", weight)
	}
}

// fake is a Protocol, and the Conn of each server. Its servers are always live, and it opens no connection.
type fake struct{}

func (fake) Connect(*Server) Conn               { return fake{} }
func (fake) ServersChanged()                    {}
func (fake) Live(context.Context) (bool, error) { return true, nil }
func (fake) CloseIdleConnections()              {}
func (fake) Refresh(context.Context)            {}
func (fake) Forget()                            {}
func (fake) Close()                             {}

func (fake) Classify(err error) Failure {
	if failure, ok := errors.AsType[fakeError](err); ok {
		return Failure(failure)
	}
	return Failure{Class: Canceled}
}

type fakeError Failure

func (fakeError) Error() string { return "it failed" }

// failingCall gets the same reply from every replica.
type failingCall struct {
	replicas []*Replica
	reply    Reply[string]
}

func (c failingCall) Replicas() []*Replica                                    { return c.replicas }
func (c failingCall) Send(context.Context, *Replica, *Progress) Reply[string] { return c.reply }

func TestWhichFailuresAreRetried(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	p := New(Options{
		Addresses:     []string{"test://127.0.0.1:1", "test://127.0.0.1:2", "test://127.0.0.1:3", "test://127.0.0.1:4"},
		Refresh:       time.Hour,
		HealthTimeout: time.Minute,
	}, fake{}, testTelemetry)
	p.Start()
	defer p.Close()
	p.Settle(t.Context())

	for name, c := range map[string]struct {
		failure   fakeError
		policy    Policy
		committed bool
		attempts  int
	}{
		"a bad request":                 {failure: fakeError{Class: BadRequest}, attempts: 1},
		"a server's error":              {failure: fakeError{Class: ServerError}, attempts: 1 + maxBudgetedRetries},
		"a missing model":               {failure: fakeError{Class: Missing, NotRun: true}, attempts: 4},
		"an unavailable model":          {failure: fakeError{Class: Missing}, attempts: 1 + maxBudgetedRetries},
		"a model's exception":           {failure: fakeError{Class: ModelError, Raised: true}, attempts: 1},
		"a model that has never worked": {failure: fakeError{Class: ModelError}, attempts: 2},
		"a lost call":                   {failure: fakeError{Class: Unreachable}, attempts: 2},
		"a begun stream":                {failure: fakeError{Class: Unreachable}, committed: true, attempts: 1},
		"once, may have run":            {failure: fakeError{Class: Unreachable}, policy: Policy{AtMostOnce: true}, attempts: 1},
		"once, did not run":             {failure: fakeError{Class: Missing, NotRun: true}, policy: Policy{AtMostOnce: true}, attempts: 4},
	} {
		call := failingCall{reply: Reply[string]{Err: c.failure, Committed: c.committed}}
		for _, server := range p.Servers() {
			call.replicas = append(call.replicas, server.NewReplica("m", "1"))
		}
		outcome, _ := Do(t.Context(), call, c.policy)
		if outcome.Attempts != c.attempts || outcome.Failure.Class != c.failure.Class {
			t.Errorf("%s: got %d attempts and %+v, want %d", name, outcome.Attempts, outcome.Failure, c.attempts)
		}
	}
}

// refreshCounter is a fake whose one server counts its refreshes.
type refreshCounter struct {
	fake
	refreshes *atomic.Int64
}

func (c refreshCounter) Connect(*Server) Conn    { return c }
func (c refreshCounter) Refresh(context.Context) { c.refreshes.Add(1) }

func TestAServerIsRefreshedOnceInEachInterval(t *testing.T) {
	for _, interval := range []time.Duration{200 * time.Millisecond, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			counter := refreshCounter{refreshes: new(atomic.Int64)}
			options := Options{Addresses: []string{"test://127.0.0.1:1"}, Refresh: interval, HealthTimeout: time.Minute}
			p := New(options, counter, testTelemetry)
			p.Start()
			defer p.Close()
			time.Sleep(interval / 2)
			before := counter.refreshes.Load()
			time.Sleep(10 * interval)
			if got := counter.refreshes.Load() - before; got != 10 {
				t.Errorf("ten intervals of %s had %d refreshes", interval, got)
			}
		})
	}
}
