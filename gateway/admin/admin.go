// Package admin is the operator's door: metrics, reloading and profiles.
package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// doorName labels this door's requests in metrics.
const doorName = "admin"

// AddRoutes adds these routes:
//
//   - GET /metrics, for a caller who may use every ensemble or has the right Debug.
//   - POST /admin/reload, for one with the right Admin.
//   - Go's /debug/pprof/, for one with the right Debug.
func AddRoutes(router gin.IRouter, service *gateway.Service, metrics http.Handler, reload func(context.Context) error) {
	router.GET("/metrics", require(service, mayReadMetrics), gin.WrapH(metrics))
	router.POST("/admin/reload", web.Handle(func(c *gin.Context) error { return answerReload(c, service, reload) }))
	router.GET("/debug/pprof/*name", web.TokenInQuery, require(service, mayDebug), sendProfile)
}

// require returns middleware that refuses a caller whose grant fails a check.
func require(service *gateway.Service, check func(gateway.Grant) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		grant, err := service.Identify(web.Caller(doorName, c))
		if err == nil {
			err = check(grant)
		}
		if err != nil {
			web.Fail(c, err)
			c.Abort()
		}
	}
}

func mayDebug(grant gateway.Grant) error { return grant.Has(gateway.Debug) }

// mayReadMetrics keeps the metrics, which name every ensemble, from a caller who may use only some.
func mayReadMetrics(grant gateway.Grant) error {
	if grant.Allows(gateway.AllEnsembles) == nil {
		return nil
	}
	return mayDebug(grant)
}

func sendProfile(c *gin.Context) {
	switch c.Param("name") {
	case "/profile":
		pprof.Profile(c.Writer, c.Request)
	case "/trace":
		pprof.Trace(c.Writer, c.Request)
	default:
		pprof.Index(c.Writer, c.Request)
	}
}

func answerReload(c *gin.Context, service *gateway.Service, reload func(context.Context) error) error {
	grant, err := service.Identify(web.Caller(doorName, c))
	if err != nil {
		return err
	}
	if err := grant.Has(gateway.Admin); err != nil {
		return err
	}

	web.LiftWriteDeadline(c)
	// A caller who stops waiting for a large model should not leave the old config serving.
	if err := reload(context.WithoutCancel(c.Request.Context())); err != nil {
		if service.Config() == nil {
			return gateway.ErrNotReady
		}
		cause := dag.Conceal(err, "the server's log has the cause")
		return grant.Explain(dag.Errorf(dag.Invalid, "the reload was refused, and the config before still serves: %w", cause))
	}
	web.Send(c, http.StatusOK, fmt.Appendf(nil, `{"generation":%d}`, service.Changes().Generation), true)
	return nil
}
