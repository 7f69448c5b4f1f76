package gateway_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

func TestARequestEndsAtItsEarliestDeadline(t *testing.T) {
	limit := gateway.DefaultLimits().Timeout
	for name, c := range map[string]struct {
		parameters    map[string]any
		parentTimeout time.Duration
		want          time.Duration
		// wantOwn says that the error names the request's own timeout.
		wantOwn bool
	}{
		"the service's":           {nil, time.Hour, limit, true},
		"a shorter parameter":     {map[string]any{dag.TimeoutParameter: 20.0}, time.Hour, 20 * time.Millisecond, true},
		"a longer parameter":      {map[string]any{dag.TimeoutParameter: 1e300}, time.Hour, limit, true},
		"a parameter that rounds": {map[string]any{dag.TimeoutParameter: 1e-9}, time.Hour, 0, true},
		"the caller's":            {nil, time.Second, time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := start(t)
			caller := gateway.OverHTTP("test", httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil))
			lease, err := service.Hold(caller)
			if err != nil {
				t.Fatal(err)
			}
			defer lease.Release()
			parent, cancel := context.WithTimeout(t.Context(), c.parentTimeout)
			defer cancel()

			began := time.Now()
			err = lease.Forward(parent, "m", c.parameters, func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			})
			took := time.Since(began)
			isOwn := strings.Contains(err.Error(), "passed its timeout of "+c.want.String())
			if took != c.want || dag.CodeOf(err) != dag.Timeout || isOwn != c.wantOwn {
				t.Errorf("%s: after %s: %v", name, took, err)
			}

			// Only a request that is alone may have more rows than the limit, so this shows that the row was given back.
			if _, err := (request{rows: 300}).send(t.Context(), service); err != nil {
				t.Errorf("%s: the next request got %v", name, err)
			}
		})
	}
}
