package compat

import (
	"math"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// This file has what /v1/embeddings and /rerank share. Each stands for a task, such as embedding a text, and works
// with any ensemble whose ports fit that task.

// withBody returns a handler that takes a lease and reads the JSON, for a route whose body names the ensemble.
func (h handler) withBody(door string, answer func(*gin.Context, gateway.Lease, []byte) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		lease, err := h.service.Hold(web.Caller(door, c))
		if err != nil {
			return err
		}
		defer lease.Release()

		body, err := readJSON(c, lease)
		if err != nil {
			return err
		}
		return answer(c, lease, body)
	}
}

// chooseForTask sets the lease's plan to the named ensemble, and returns the ports that do the task.
// match finds those ports, and needs tells the caller what match looks for.
func chooseForTask[Ports any](lease *gateway.Lease, name string, match catalog.Matcher[Ports], needs string) (none Ports, err error) {
	if name == "" {
		name, err = defaultForTask(*lease, match, needs)
		if err != nil {
			return none, err
		}
	}
	e, err := catalog.Named(lease.Config, lease.Grant(), name)
	if err != nil {
		return none, err
	}
	lease.Plan = e.Plan

	if ports, ok := match(e); ok {
		return ports, nil
	}
	if err := e.Plan.Pending(); err != nil { // its types are not known yet
		return none, lease.Grant().Explain(err)
	}
	return none, invalidf("ensemble %q does not fit this route, which needs %s", name, needs)
}

// defaultForTask returns the default ensemble if it fits a task, or else the only one that does.
func defaultForTask[Ports any](lease gateway.Lease, match catalog.Matcher[Ports], needs string) (string, error) {
	usable := catalog.Usable(lease.Config, lease.Grant())
	fitting := catalog.Fitting(usable, match)
	switch {
	case slices.Contains(fitting, lease.Config.Default):
		return lease.Config.Default, nil
	case len(fitting) == 1:
		return fitting[0], nil
	case len(fitting) > 1:
		return "", invalidf(`set "model" to one of: %s`, strings.Join(fitting, ", "))
	}

	// An ensemble whose types are not known yet may turn out to fit.
	for _, e := range usable {
		if err := e.Plan.Pending(); err != nil {
			return "", lease.Grant().Explain(err)
		}
	}
	return "", dag.Errorf(dag.NotFound, "no ensemble fits this route, which needs %s", needs)
}

// onlyOutputs returns the dag.Request.Outputs that asks for some ports. It passes over a port of -1.
func onlyOutputs(plan *dag.Plan, ports ...int) []bool {
	outputs := make([]bool, len(plan.Outputs()))
	for port := range outputs {
		outputs[port] = slices.Contains(ports, port)
	}
	return outputs
}

var errNotFinite = dag.Errorf(dag.Internal, "the model gave NaN or an infinity, which this format cannot carry")

func notFinite(f float32) bool { return math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) }
