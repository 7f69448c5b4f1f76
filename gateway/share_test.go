package gateway_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestNoEnsembleOrKeyTakesEveryPlace(t *testing.T) {
	// Each of a flood's parties sends as many requests as there are places. A party is an ensemble and a key.
	for name, c := range map[string]struct {
		ensembles string
		flood     []string
		want      []int64
	}{
		"the only ensemble": {"a", []string{"a "}, []int64{64}},
		"ensembles":         {"a b c", []string{"a ", "b ", "c "}, []int64{56, 7, 1}},
		"keys":              {"a", []string{"a x", "a y", "a z"}, []int64{56, 7, 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := startEnsembles(t, strings.Fields(c.ensembles))
			for range 2 { // the second time shows that all was given back
				if got := flood(t, service, c.flood); !slices.Equal(got, c.want) {
					t.Errorf("%s: the parties had %v requests answered, want %v", name, got, c.want)
				}
			}
			if got := service.Limits().RequestsOfOne(); got != 56 {
				t.Errorf("one party may have %d", got)
			}
		})
	}
}

// flood returns how many requests of each party are answered.
func flood(t *testing.T, service *gateway.Service, parties []string) []int64 {
	answered := make([]int64, len(parties))
	var callers sync.WaitGroup
	for i, party := range parties {
		for range service.Limits().Requests {
			callers.Go(func() { atomic.AddInt64(&answered[i], sendAs(t, service, party)) })
			synctest.Wait()
		}
	}
	callers.Wait()
	return answered
}

func startEnsembles(t *testing.T, names []string) *gateway.Service {
	t.Helper()
	text := "version: 1\nensembles:\n"
	for _, name := range names {
		text += "  " + name + ": {inputs: {x: int64}, steps: [{name: w, kind: wait}], outputs: {p: w.priority}}\n"
	}
	config, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", text),
		configs.Options{Kinds: []dag.Kind{{Name: "wait", New: func() dag.Config { return &wait{} }}}})
	if err != nil {
		t.Fatal(err)
	}
	limits := gateway.DefaultLimits()
	limits.Requests = 64
	service := gateway.New(limits)
	t.Cleanup(service.Close)
	service.Guard(func(key string) (gateway.Grant, error) {
		return gateway.Grant{Name: key, Ensembles: names}, nil
	})
	if err := service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	return service
}

// sendAs returns 1 if a party's request is answered, and 0 if it is refused.
func sendAs(t *testing.T, service *gateway.Service, party string) int64 {
	ensemble, key, _ := strings.Cut(party, " ")
	sent := httptest.NewRequest(http.MethodPost, "/", nil)
	sent.Header.Set("Authorization", "Bearer "+key)
	lease, err := service.Admit(gateway.OverHTTP("test", httptest.NewRecorder(), sent), ensemble)
	if err == nil {
		defer lease.Release()
		_, err = lease.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Scalar(int64(0))}}}})
	}
	if err == nil {
		return 1
	}
	if dag.CodeOf(err) != dag.Overloaded {
		t.Error(err)
	}
	return 0
}
