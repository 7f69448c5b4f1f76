package servers

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestNamesAreResolvedAgain(t *testing.T) {
	_, port, _ := net.SplitHostPort(testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...).GRPC)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var (
		ips     atomic.Pointer[[]string]
		lookups atomic.Int64
	)
	p, err := Start(Options{Models: []string{"echo"}, Options: pool.Options{
		Addresses: []string{"grpc://triton.test:" + port},
		Refresh:   10 * time.Millisecond, HealthTimeout: time.Minute, EjectFor: time.Minute, SlowStart: time.Minute,
		Lookup: func(context.Context, string) ([]string, error) {
			lookups.Add(1)
			if found := ips.Load(); found != nil {
				return *found, nil
			}
			return nil, errors.New("no such host")
		},
	}})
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

func TestANameThatDoesNotResolveIsShown(t *testing.T) {
	unknown := errors.New("no such host")
	p, err := Start(Options{Options: pool.Options{
		Addresses: []string{"http://triton.test:8000/?key=secret"}, Refresh: time.Hour, HealthTimeout: time.Minute,
		Lookup: func(context.Context, string) ([]string, error) { return nil, unknown },
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	p.Settle(t.Context())
	if got := p.Status(); len(got) != 1 || got[0].Address != "http://triton.test:8000" || got[0].Up || got[0].Error != unknown.Error() {
		t.Errorf("got %+v", got)
	}
}
