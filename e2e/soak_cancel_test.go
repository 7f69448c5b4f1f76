//go:build soak

package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// Triton 2.51 crashes in this trial if the gateway passes each cancellation on at once.
func TestSoakCallersWhoLeaveDoNotCrashTriton(t *testing.T) {
	const callers, requests = 6, 20_000
	triton := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...)
	s := serve(t, testenv.File(t, "c.yaml", fmt.Sprintf(`
version: 1
triton: {p: {servers: ["grpc://%s"]}}
ensembles:
  remote: {inputs: {text: string}, steps: [{name: m, kind: triton, pool: p, model: echo}], outputs: {echo: m.echo}}
`, triton.GRPC)))
	var all sync.WaitGroup
	for seed := range uint64(callers) {
		all.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for i := 0; i < requests && !t.Failed(); i++ {
				timeout := time.Minute
				if random.IntN(2) == 0 {
					timeout = time.Duration(random.IntN(3000)) * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				got, err := s.send(ctx, "POST", "/predict", `{"text": "a"}`)
				cancel()
				if (err == nil || timeout == time.Minute) &&
					(got.status != http.StatusOK || !dagtest.Similar(got.body, `{"echo": "a"}`, 0)) {
					t.Errorf("request %d got %d %.200q, %v", i, got.status, got.body, err)
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	all.Wait()
	expectNoCrash(t, triton)
}
