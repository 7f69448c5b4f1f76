package kserve

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
)

// doorName is the HTTP door's name in metrics.
const doorName = "kserve"

type httpDoor struct{ service *gateway.Service }

// AddRoutes adds the v2 routes to the plain door's router, which already has the two routes of /v2/health.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	d := httpDoor{service}
	v2 := router.Group("/v2")
	v2.GET("", d.controlJSON(getServerMetadata))
	v2.GET("/models/stats", d.controlJSON(getStatistics))
	v2.POST("/repository/index", d.controlJSON(postIndex))
	v2.POST("/repository/models/:model/load", d.control(postLoad))
	v2.POST("/repository/models/:model/unload", d.control(postUnload))
	for _, path := range []string{"/models/:model", "/models/:model/versions/:version"} {
		v2.GET(path, d.controlJSON(getMetadata))
		v2.GET(path+"/ready", d.control(getReady))
		v2.GET(path+"/config", d.controlJSON(getConfig))
		v2.GET(path+"/stats", d.controlJSON(getStatistics))
		v2.POST(path+"/infer", d.infer(readInfer, replyInfer))
		v2.POST(path+"/generate", d.infer(readGenerate, replyGenerate))
		v2.POST(path+"/generate_stream", d.infer(readGenerate, replyGenerateStream))
	}

	unsupported := func(err error, paths ...string) {
		handler := d.control(func(*gin.Context, controlPlane) error { return err })
		for _, path := range paths {
			v2.Match([]string{http.MethodGet, http.MethodPost}, path, handler)
		}
	}
	unsupported(errSettings, "/logging", "/trace/setting", "/models/:model/trace/setting")
	unsupported(errSharedMemory, "/systemsharedmemory/*rest", "/cudasharedmemory/*rest")
}

// handle adapts a handler that returns its error.
func handle(f func(*gin.Context) error) gin.HandlerFunc { return web.HandleWith(f, writeError) }

// writeError answers with an error of the service or of the wire format, in the protocol's JSON.
func writeError(c *gin.Context, err error) {
	code := web.Status(c, fromWireError(err))
	web.Send(c, code, v2codec.ErrorJSON(errorMessage(err)), true)
}

// bodyError returns the error to answer with when a body could not be read. A body that broke off is no fault of the
// server's, so it gets a 400, and so does a compression bomb.
func bodyError(r *http.Request, err error) error {
	code := wire.CodeOf(err)
	brokeOff := code == wire.Unreachable
	isBomb := code == wire.TooLarge && isCompressed(r)
	switch {
	case brokeOff && dag.CodeOf(err) == dag.Overloaded: // the service itself broke it off
		return errors.Unwrap(err)
	case brokeOff || isBomb:
		return invalidf("%s", errorMessage(err))
	}
	return err
}

func isCompressed(r *http.Request) bool { return r.Header.Get("Content-Encoding") != "" }
