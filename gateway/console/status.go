package console

import (
	"context"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
)

// maxSteps bounds the steps that are reported of one ensemble, since nesting multiplies them.
const maxSteps = 1024

// status lists all ensembles, and the steps of the one that the query names.
func (h handler) status(c *gin.Context, config *configs.Config, grant gateway.Grant) (any, error) {
	changes := h.service.Changes()
	var ensembles, steps []gin.H
	for _, e := range catalog.Usable(config, grant) {
		ensembles = append(ensembles, h.ensembleStatus(e))
		if e.Plan.Name() == c.Query("name") {
			steps = appendSteps(nil, config, e.Unwrapped().Plan, "", grant)
		}
	}

	reply := gin.H{
		"now":        time.Now().UnixMilli(),
		"generation": changes.Generation,
		"since":      changes.Since.UnixMilli(),
		"ensembles":  ensembles,
		"steps":      steps,
	}
	if config.OnDemand() != nil {
		reply["demand"] = demandStatus(config, grant)
	}
	if grant.Allows(config.Default) == nil {
		reply["default"] = config.Default
	}
	if grant.Allows(gateway.AllEnsembles) == nil { // these fields may name any ensemble
		reply["pools"] = poolStatuses(c.Request.Context(), config)
		reply["warnings"] = config.Warnings.Error()
		if changes.Err != nil {
			reply["reload"] = gin.H{"error": errorText(changes.Err), "at": changes.Refused.UnixMilli()}
		}
	}
	return reply, nil
}

func (h handler) ensembleStatus(e *endpoint.Endpoint) gin.H {
	requests := h.service.Statistics(e.Plan.Name())
	cache := e.Unwrapped().Plan.Metrics().Totals()
	return gin.H{
		"name":      e.Plan.Name(),
		"pending":   errorText(e.Plan.Pending()),
		"hits":      cache.Hits,
		"misses":    cache.Misses,
		"succeeded": requests.Succeeded.Count,
		"failed":    requests.Failed.Count,
		"took":      millis(requests.Succeeded.Took),
		"rows":      requests.Rows,
	}
}

// appendSteps lists the totals of a plan's steps. A step that runs an ensemble or a model is followed by the steps of
// that inner plan, whose totals cover all who use it.
func appendSteps(list []gin.H, config *configs.Config, plan *dag.Plan, prefix string, grant gateway.Grant) []gin.H {
	steps, _ := plan.Describe()
	for _, step := range steps {
		if len(list) >= maxSteps {
			break
		}
		totals := step.Metrics.Totals()
		entry := gin.H{
			"name":       prefix + step.Name,
			"kind":       step.Kind,
			"arithmetic": step.Arithmetic,
			"calls":      totals.Calls,
			"failures":   totals.Failures,
			"took":       millis(totals.Took),
			"waits":      totals.Waits,
			"queue":      millis(totals.Queue),
			"executions": totals.Executions,
			"executed":   totals.Executed,
			"hits":       totals.Hits,
			"misses":     totals.Misses,
			"displays":   step.Metrics.Display().Serial,
		}
		list = append(list, entry)

		inner := innerPlan(config, step)
		if inner == nil || grant.Allows(inner.Name()) != nil {
			continue
		}
		innerTotals := inner.Metrics().Totals()
		entry["ensemble"] = inner.Name()
		entry["hits"] = totals.Hits + innerTotals.Hits
		entry["misses"] = totals.Misses + innerTotals.Misses
		list = appendSteps(list, config, inner, prefix+step.Name+".", grant)
	}
	return list
}

// innerPlan returns the plan of the ensemble or the model that a step runs, or nil.
func innerPlan(config *configs.Config, step dag.StepInfo) *dag.Plan {
	if len(step.Uses) != 1 {
		return nil
	}
	inner := step.Uses[0]
	if step.Kind == dag.EnsembleKind.Name || config.EndpointOf(inner).Versioned() {
		return inner
	}
	return nil
}

// poolStatuses lists the pools of remote servers.
func poolStatuses(ctx context.Context, config *configs.Config) (pools []gin.H) {
	for _, pool := range remote.Status(ctx, config.Set) {
		var servers []gin.H
		for _, server := range pool.Servers {
			servers = append(servers, gin.H{
				"address":   server.Address,
				"up":        server.Up,
				"error":     server.Error,
				"calls":     server.Calls,
				"roundTrip": millis(server.RoundTrip),
				"models":    server.Models,
			})
		}
		pools = append(pools, gin.H{"name": pool.Name, "servers": servers})
	}
	return pools
}

// describeEnsemble returns the ports and the drawing of the ensemble that the query names. They change only with the
// config.
func describeEnsemble(c *gin.Context, config *configs.Config, grant gateway.Grant) (any, error) {
	e, err := catalog.Named(config, grant, c.Query("name"))
	if err != nil {
		return nil, err
	}
	plan := e.Plan
	var inputs []gin.H
	for _, in := range plan.Inputs() {
		inputs = append(inputs, gin.H{
			"name":     in.Name,
			"type":     in.Type.String(),
			"dtype":    in.Type.DType.String(),
			"shape":    in.Type.Shape,
			"optional": in.Optional,
		})
	}
	return gin.H{
		"name":       plan.Name(),
		"signature":  e.Signature(),
		"inputs":     inputs,
		"parameters": plan.Parameters(),
		"streams":    plan.Streams(),
		"caches":     plan.Caches(),
		"figure":     draw.Layout(e.Unwrapped().Drawing()),
		"records":    e.API != nil, // the ports do not describe the request, so the page asks for its JSON
	}, nil
}
