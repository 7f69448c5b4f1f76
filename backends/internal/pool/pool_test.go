package pool

import (
	"context"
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
			server := &Server{pool: pool}
			server.load.Store(load)
			all = append(all, server.NewReplica("", ""))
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
	expect("best of two", replicas(9, 0, 5), 0, 2.0/3, 1.0/3)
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

func TestBudget(t *testing.T) {
	for active, want := range map[int64]int{1: 3, 100: 20} {
		var budget retryBudget
		budget.calls.Store(active)
		got := 0
		for budget.acquire() {
			got++
		}
		if got != want {
			t.Errorf("%d calls allow %d retries, want %d", active, got, want)
		}
	}
}

// fake is a Protocol, and the Conn of each server. Its servers are always live, and it opens no connection.
type fake struct{}

func (fake) Connect(*Server) Conn               { return fake{} }
func (fake) Classify(err error) Failure         { return Failure(err.(fakeError)) } //nolint:errorlint // none is wrapped
func (fake) ServersChanged()                    {}
func (fake) Live(context.Context) (bool, error) { return true, nil }
func (fake) CloseIdleConnections()              {}
func (fake) Refresh(context.Context)            {}
func (fake) Forget()                            {}
func (fake) Close()                             {}

type fakeError Failure

func (fakeError) Error() string { return "it failed" }

// failingCall gets the same reply from every replica.
type failingCall struct {
	replicas []*Replica
	reply    Reply[string]
}

func (c failingCall) Replicas() []*Replica                         { return c.replicas }
func (c failingCall) Send(context.Context, *Replica) Reply[string] { return c.reply }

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
		"a bad request":      {failure: fakeError{Class: BadRequest}, attempts: 1},
		"a server's error":   {failure: fakeError{Class: ServerError}, attempts: 1 + maxBudgetedRetries},
		"a missing model":    {failure: fakeError{Class: Missing}, attempts: 4},
		"a lost call":        {failure: fakeError{Class: Unreachable}, attempts: 2},
		"a begun stream":     {failure: fakeError{Class: Unreachable}, committed: true, attempts: 1},
		"once, may have run": {failure: fakeError{Class: Unreachable}, policy: Policy{AtMostOnce: true}, attempts: 1},
		"once, did not run":  {failure: fakeError{Class: Missing, NotRun: true}, policy: Policy{AtMostOnce: true}, attempts: 4},
	} {
		call := failingCall{reply: Reply[string]{Err: c.failure, Committed: c.committed}}
		for _, server := range p.Servers() {
			call.replicas = append(call.replicas, server.NewReplica("m", "1"))
		}
		outcome, _ := Do(t.Context(), p, call, c.policy)
		if outcome.Attempts != c.attempts || outcome.Failure.Class != c.failure.Class {
			t.Errorf("%s: got %d attempts and %+v, want %d", name, outcome.Attempts, outcome.Failure, c.attempts)
		}
	}
	if left := p.budget.retries.Load(); left != 0 {
		t.Errorf("%d retries were not given back", left)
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
