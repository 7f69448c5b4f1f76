package gateway_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// wait takes a second, and gives each row the priority of its request.
type wait struct{}

func (wait) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Outputs: []dag.Port{{Name: "priority", Type: tensor.TypeOf(tensor.Int64)}},
		Open:    func(context.Context) (dag.Step, error) { return wait{}, nil },
	}, nil
}

func (wait) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) {
	time.Sleep(time.Second)
	return slices.Repeat([]dag.Row{{Values: []tensor.Tensor{tensor.Scalar(int64(req.Caller.Priority))}}}, len(req.Rows)), nil
}

func start(t *testing.T) *gateway.Service {
	t.Helper()
	file := testenv.File(t, "c.yaml",
		`{version: 1, ensembles: {e: {inputs: {x: int64}, steps: [{name: w, kind: wait}], outputs: {p: w.priority}}}}`)
	config, err := configs.Load(t.Context(), file,
		configs.Options{Kinds: []dag.Kind{{Name: "wait", New: func() dag.Config { return &wait{} }}}})
	if err != nil {
		t.Fatal(err)
	}
	limits := gateway.DefaultLimits()
	limits.Requests = 4
	limits.ActiveRows = 200
	limits.ActiveBytes = 1000
	service := gateway.New(limits)
	t.Cleanup(service.Close)
	if err := service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	return service
}

// request is sent with a Priority header. It gets the priority that the step saw, or a refusal.
type request struct {
	header      string
	rows, bytes int
	want        gateway.Priority
}

const refused gateway.Priority = -99

func (r request) send(ctx context.Context, service *gateway.Service) (gateway.Priority, error) {
	sent := httptest.NewRequest(http.MethodPost, "/", nil)
	sent.Header.Set("Priority", r.header)
	lease, err := service.Admit(gateway.OverHTTP("test", httptest.NewRecorder(), sent), "")
	if err != nil {
		return refused, err
	}
	defer lease.Release()
	if err := lease.Reserve(r.bytes); err != nil {
		return refused, err
	}
	rows, err := lease.Run(ctx, &dag.Request{Rows: slices.Repeat([]dag.Row{{Values: []tensor.Tensor{tensor.Scalar(int64(0))}}}, r.rows)})
	if err != nil {
		return refused, err
	}
	return int(rows[0].Values[0].Int64s()[0]), nil
}

func TestWhoIsRefusedWhenRequestsOverlap(t *testing.T) {
	const low, normal, high = gateway.Low, gateway.Normal, gateway.High
	for name, requests := range map[string][]request{
		"a quarter of the places is kept from low priorities": {
			{"u=7", 1, 0, low}, {"u=4, i", 1, 0, low}, {"u=5", 1, 0, low}, {"u=7", 1, 0, refused}, {"u=0", 1, 0, high}, {"", 1, 0, refused},
		},
		"many rows are bulk, unless the caller says otherwise": {
			{"", 100, 0, low}, {"", 65, 0, refused}, {"u=3", 65, 0, normal}, {"", 35, 0, normal}, {"", 1, 0, refused},
		},
		"a low priority that only the rows show": {
			{"", 1, 0, normal}, {"", 1, 0, normal}, {"", 1, 0, normal}, {"", 65, 0, refused}, {"", 1, 0, normal},
		},
		"the same for bytes":            {{"", 1, 700, normal}, {"", 65, 100, refused}, {"", 65, 50, low}},
		"bytes":                         {{"", 1, 700, normal}, {"u=7", 1, 100, refused}, {"", 1, 300, normal}, {"", 1, 1, refused}},
		"one alone may pass the bounds": {{"", 300, 2000, low}, {"", 1, 0, refused}},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := start(t)
			for range 2 { // the second time shows that all was given back
				for i, r := range requests {
					go func() {
						sent := time.Now()
						got, err := r.send(t.Context(), service)
						if got != r.want || err != nil && (dag.CodeOf(err) != dag.Overloaded || time.Since(sent) > 0) {
							t.Errorf("%s: request %d got %d, %v", name, i, got, err)
						}
					}()
					synctest.Wait()
				}
				time.Sleep(time.Minute)
			}
		})
	}
}

func TestAGrantCapsThePriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := start(t)
		service.Guard(func(string) (gateway.Grant, error) {
			return gateway.Grant{Ensembles: []string{"e"}, Priority: new(gateway.Low)}, nil
		})
		if got, err := (request{header: "u=0", rows: 1}).send(t.Context(), service); got != gateway.Low {
			t.Errorf("got %d, %v", got, err)
		}
	})
}

func TestAReloadBeforeTheStartLeavesNoError(t *testing.T) {
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	if err := service.Reload(t.Context()); dag.CodeOf(err) != dag.Unavailable || service.Changes().Err != nil {
		t.Errorf("got %v, and %v is shown", err, service.Changes().Err)
	}
}
