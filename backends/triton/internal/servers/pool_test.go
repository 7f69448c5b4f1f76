package servers

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestNamesAreResolvedAgain(t *testing.T) {
	_, port, _ := net.SplitHostPort(testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...).GRPC)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var (
		ips     atomic.Pointer[[]string]
		lookups atomic.Int64
	)
	p, err := Start(Options{
		Addresses: []string{"grpc://triton.test:" + port}, Models: []string{"echo"},
		Refresh: 10 * time.Millisecond, HealthTimeout: time.Minute, EjectFor: time.Minute, SlowStart: time.Minute,
		Lookup: func(context.Context, string) ([]string, error) {
			lookups.Add(1)
			if found := ips.Load(); found != nil {
				return *found, nil
			}
			return nil, errors.New("no such host")
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	target := p.Target("echo", "")
	for i, c := range []struct {
		ips  *[]string
		want int
	}{
		{nil, 0},
		{&[]string{"127.0.0.1", "::ffff:127.0.0.1"}, 2}, // two spellings of the one server
		{nil, 2},
		{&[]string{"127.0.0.1"}, 1},
	} {
		ips.Store(c.ips)
		goal := lookups.Load() + 3
		deadline := time.Now().Add(30 * time.Second)
		for lookups.Load() < goal || target.View().Servers != c.want {
			time.Sleep(5 * time.Millisecond)
			if time.Now().After(deadline) {
				t.Fatalf("case %d: %d servers, want %d", i, target.View().Servers, c.want)
			}
		}
	}
}

func TestPick(t *testing.T) {
	pool := &Pool{options: Options{SlowStart: time.Hour, EjectFor: time.Hour}}
	holders := func(loads ...int64) (all []*holder) {
		for _, load := range loads {
			all = append(all, &holder{server: &server{pool: pool}})
			all[len(all)-1].server.load.Store(load)
		}
		return all
	}
	expect := func(what string, all []*holder, want ...float64) {
		t.Helper()
		const picks = 50_000
		got := map[*holder]float64{}
		for range picks {
			got[pick(all, nil)] += 1.0 / picks
		}
		for i, h := range all {
			if math.Abs(got[h]-want[i]) > 0.02 { // nine deviations
				t.Errorf("%s: holder %d got %.3f of the calls, want %.3f", what, i, got[h], want[i])
			}
		}
	}
	expect("idle", holders(0, 0, 0), 1.0/3, 1.0/3, 1.0/3)
	expect("best of two", holders(9, 0, 5), 0, 2.0/3, 1.0/3)
	two := holders(0, 0)
	two[0].since.Store(now())
	expect("slow start", two, 0.05, 0.95)
	for range strikesToEject {
		two[0].strike()
	}
	expect("ejected", two, 0, 1)
	expect("ejected, but the last", two[:1], 1)
	if pick(two, two) != nil {
		t.Error("a holder was tried twice")
	}
	if weight := two[0].weight(now() + int64(90*time.Minute)); math.Abs(weight-0.55) > 0.01 {
		t.Errorf("halfway through its return, the weight is %.2f", weight)
	}
}

func TestBudget(t *testing.T) {
	for active, want := range map[int64]int{1: 3, 100: 20} {
		p := &Pool{}
		got := 0
		for p.active.Store(active); p.borrow(); {
			got++
		}
		if got != want {
			t.Errorf("%d calls allow %d retries, want %d", active, got, want)
		}
	}
}

func TestANameThatDoesNotResolveIsShown(t *testing.T) {
	unknown := errors.New("no such host")
	p, err := Start(Options{
		Addresses: []string{"http://triton.test:8000/?key=secret"}, Refresh: time.Hour, HealthTimeout: time.Minute,
		Lookup: func(context.Context, string) ([]string, error) { return nil, unknown },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	p.Settle(t.Context())
	if got := p.States(); len(got) != 1 || got[0].Address != "http://triton.test:8000" || got[0].Up || got[0].Error != unknown.Error() {
		t.Errorf("got %+v", got)
	}
}
