package console

import (
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
)

// maxSteps bounds those that are reported of one ensemble, since nesting multiplies them.
const maxSteps = 1024

// Times are in milliseconds, and counts are totals, from which the page works out rates.

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// message returns an error's whole text, since the console is only for callers with the right Debug.
func message(err error) string {
	if err == nil {
		return ""
	}
	return dag.Reveal(err).Error()
}

// status lists all ensembles, and the steps of the one that the query names.
func (d door) status(c *gin.Context, config *configs.Config, grant gateway.Grant) (any, error) {
	changes := d.service.Changes()
	var ensembles, steps []gin.H
	for _, e := range catalog.Usable(config, grant) {
		plan := e.Plan
		s := d.service.Statistics(plan.Name())
		own := e.Unwrapped().Plan.Metrics().Totals()
		ensembles = append(ensembles, gin.H{
			"name": plan.Name(), "pending": message(plan.Pending()), "hits": own.Hits, "misses": own.Misses,
			"succeeded": s.Succeeded.Count, "failed": s.Failed.Count, "took": millis(s.Succeeded.Took), "rows": s.Rows,
		})
		if plan.Name() == c.Query("name") {
			steps = appendSteps(nil, config, e.Unwrapped().Plan, "", grant)
		}
	}
	reply := gin.H{
		"now": time.Now().UnixMilli(), "generation": changes.Generation, "since": changes.Since.UnixMilli(),
		"ensembles": ensembles, "steps": steps,
	}
	if grant.Allows(config.Default) == nil {
		reply["default"] = config.Default
	}
	if grant.Allows(gateway.AllEnsembles) == nil { // these may name any
		reply["pools"] = poolsOf(c, config)
		reply["warnings"] = config.Warnings.Error()
		if changes.Err != nil {
			reply["reload"] = gin.H{"error": message(changes.Err), "at": changes.Refused.UnixMilli()}
		}
	}
	return reply, nil
}

// appendSteps follows each step that runs an ensemble or a model with that one's steps, whose totals cover all who use it.
func appendSteps(list []gin.H, config *configs.Config, plan *dag.Plan, prefix string, grant gateway.Grant) []gin.H {
	steps, _ := plan.Describe()
	for _, step := range steps {
		if len(list) >= maxSteps {
			break
		}
		t := step.Label.Totals()
		entry := gin.H{
			"name": prefix + step.Name, "kind": step.Kind, "calls": t.Calls, "failures": t.Failures, "took": millis(t.Took),
			"waits": t.Waits, "queue": millis(t.Queue), "executions": t.Executions, "executed": t.Executed, "hits": t.Hits, "misses": t.Misses,
			"displays": step.Label.Display().Serial,
		}
		nests := len(step.Uses) == 1 && (step.Kind == dag.EnsembleKind.Name || config.EndpointOf(step.Uses[0]).Versioned())
		list = append(list, entry)
		if nests && grant.Allows(step.Uses[0].Name()) == nil {
			inner := step.Uses[0].Metrics().Totals()
			entry["ensemble"] = step.Uses[0].Name()
			entry["hits"] = t.Hits + inner.Hits
			entry["misses"] = t.Misses + inner.Misses
			list = appendSteps(list, config, step.Uses[0], prefix+step.Name+".", grant)
		}
	}
	return list
}

func poolsOf(c *gin.Context, config *configs.Config) (pools []gin.H) {
	for _, pool := range remote.Status(c.Request.Context(), config.Set) {
		var servers []gin.H
		for _, s := range pool.Servers {
			servers = append(servers, gin.H{
				"address": s.Address, "up": s.Up, "error": s.Error, "calls": s.Calls, "roundTrip": millis(s.RoundTrip), "models": s.Models,
			})
		}
		pools = append(pools, gin.H{"name": pool.Name, "servers": servers})
	}
	return pools
}

// describe returns what changes only with the config, of the ensemble that the query names.
func describe(c *gin.Context, config *configs.Config, grant gateway.Grant) (any, error) {
	e, err := catalog.Named(config, grant, c.Query("name"))
	if err != nil {
		return nil, err
	}
	plan := e.Plan
	var inputs []gin.H
	for _, in := range plan.Inputs() {
		inputs = append(inputs, gin.H{
			"name": in.Name, "type": in.Type.String(), "dtype": in.Type.DType.String(), "shape": in.Type.Shape, "optional": in.Optional,
		})
	}
	return gin.H{
		"name": plan.Name(), "signature": e.Signature(), "inputs": inputs, "parameters": plan.Parameters(),
		"streams": plan.Streams(), "caches": plan.Caches(), "figure": draw.Layout(e.Unwrapped().Drawing()),
		"records": e.API != nil, // the ports do not describe the request, so the page asks for its JSON
	}, nil
}
