package console

import (
	"context"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// try runs a request as /predict would. It answers with an event for each chunk, and then with one named done, which
// has the answer or the error, and what each step did.
func (h handler) try(c *gin.Context) error {
	if _, _, err := h.authorize(c); err != nil {
		return err
	}
	lease, err := h.service.Admit(web.Caller(doorName, c), c.Query("name"))
	if err != nil {
		return err
	}
	defer lease.Release()

	body, err := web.ReadBody(nil, c.Request, lease)
	if err != nil {
		return err
	}
	query, err := lease.Endpoint().Codec.DecodeJSON(body, lease.Limits().Rows)
	if err != nil {
		return err
	}
	if lease.Plan.Streams() {
		query.Emit = func(row int, values []tensor.Tensor) error {
			return web.Event(c, "", query.AppendChunk(nil, row, values))
		}
	}

	result := runTraced(lease.NewTab(c.Request.Context()), lease, query)
	_ = web.Event(c, "done", encodeJSON(result)) // this fails only for a caller who has left
	return nil
}

// runTraced runs a query, and returns the content of the event done.
func runTraced(ctx context.Context, lease gateway.Lease, query *rowjson.Query) gin.H {
	tracer := newTracer()
	traced := dag.WithTrace(ctx, dag.Trace{StepDone: tracer.stepDone, StepOutput: tracer.stepOutput})
	rows, err := lease.Run(traced, &query.Request)
	took := time.Since(tracer.began)

	e := lease.Endpoint()
	wrapper := ""
	if e.Wrapped != nil {
		steps, _ := lease.Plan.Describe()
		wrapper = steps[0].Name
	}
	result := gin.H{
		"took":   millis(took),
		"steps":  tracer.show(ctx, viewer{detail: stepDetail, inspector: e.Inspector}, wrapper),
		"error":  errorText(err),
		"failed": strings.TrimPrefix(dag.StepOf(err), wrapper+"."),
	}
	if cache := query.Caller.Cache; cache != nil {
		result["hits"] = cache.Hits.Load()
		result["misses"] = cache.Misses.Load()
	}
	if err != nil {
		return result
	}

	var answer sample
	answer.add(lease.Plan.Outputs(), rows)
	result["outputs"] = answer.show(ctx, viewer{detail: answerDetail, inspector: e.Inspector})
	result["notes"] = answer.notes
	result["reply"] = string(query.AppendReply(nil, rows))
	return result
}
