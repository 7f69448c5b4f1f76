// Package admin is the operator's door: metrics, reloading and profiles.
package admin

import (
	"cmp"
	"context"
	"net/http"
	"net/http/pprof"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// AddRoutes adds GET /metrics for a caller who may use every ensemble or has the right Debug, POST /admin/reload for
// one with Admin, and Go's /debug/pprof/ for one with Debug.
func AddRoutes(router gin.IRouter, service *gateway.Service, metrics http.Handler, reload func(context.Context) error) {
	router.GET("/metrics", need(service, func(g gateway.Grant) error {
		if g.Allows(gateway.AllEnsembles) == nil { // the metrics name them all
			return nil
		}
		return g.Has(gateway.Debug)
	}), gin.WrapH(metrics))
	router.POST("/admin/reload", web.Handle(func(c *gin.Context) error { return answerReload(c, service, reload) }))
	debugs := need(service, func(g gateway.Grant) error { return g.Has(gateway.Debug) })
	router.GET("/debug/pprof/*name", web.TokenInQuery, debugs, func(c *gin.Context) {
		switch c.Param("name") {
		case "/profile":
			pprof.Profile(c.Writer, c.Request)
		case "/trace":
			pprof.Trace(c.Writer, c.Request)
		default:
			pprof.Index(c.Writer, c.Request)
		}
	})
}

func answerReload(c *gin.Context, service *gateway.Service, reload func(context.Context) error) error {
	grant, err := service.Identify(web.Caller("admin", c))
	if err := cmp.Or(err, grant.Has(gateway.Admin)); err != nil {
		return err
	}
	web.LiftWriteDeadline(c)
	// A caller who stops waiting for a large model should not leave the old config serving.
	err = reload(context.WithoutCancel(c.Request.Context()))
	switch {
	case err == nil:
		web.Send(c, http.StatusOK, []byte(`{"generation":`+strconv.Itoa(service.Changes().Generation)+"}"), true)
		return nil
	case service.Config() == nil:
		return gateway.ErrNotReady
	default:
		cause := dag.Conceal(err, "the server's log has the cause")
		return grant.Explain(dag.Errorf(dag.Invalid, "the reload was refused, and the config before still serves: %w", cause))
	}
}

func need(service *gateway.Service, check func(gateway.Grant) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		grant, err := service.Identify(web.Caller("admin", c))
		if err == nil {
			err = check(grant)
		}
		if err != nil {
			web.Fail(c, err)
			c.Abort()
		}
	}
}
