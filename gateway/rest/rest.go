// Package rest is the plain door: POST /predict, and the health routes.
package rest

import (
	"errors"
	"net/http"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/payload"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
)

// New returns a router with the door's routes. Other doors may add theirs.
func New(service *gateway.Service, middleware ...gin.HandlerFunc) *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(middleware...)
	router.HandleMethodNotAllowed = true
	router.NoRoute(func(c *gin.Context) {
		refuse(c, http.StatusNotFound, errors.New("there is no such route: POST to /predict or /predict/ENSEMBLE"))
	})
	router.NoMethod(func(c *gin.Context) {
		refuse(c, http.StatusMethodNotAllowed, errors.New("this route takes "+c.Writer.Header().Get("Allow")))
	})
	d := door{service}
	router.POST("/predict", d.handle)
	router.POST("/predict/", d.handle) // gin would redirect, and curl would not follow
	router.POST("/predict/:ensemble", d.handle)
	router.GET("/v2/health/live", func(c *gin.Context) { c.Status(http.StatusOK) })
	router.GET("/v2/health/ready", func(c *gin.Context) {
		if !service.Ready() {
			c.Status(http.StatusServiceUnavailable)
		}
	})
	return router
}

type door struct{ service *gateway.Service }

// exchange is the scratch memory of one request.
type exchange struct {
	buffer  []byte
	timings timings
}

// maxKeptBuffer keeps one huge request from holding its memory for good.
const maxKeptBuffer = 1 << 20

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (d door) handle(c *gin.Context) {
	x, _ := exchanges.Get().(*exchange)
	if err := d.predict(c, x); err != nil {
		web.Fail(c, err)
	}
	if cap(x.buffer) <= maxKeptBuffer {
		x.timings.reset()
		exchanges.Put(x)
	}
}

func (d door) predict(c *gin.Context, x *exchange) (err error) {
	defer dag.Recover(&err)
	lease, err := d.service.Admit(web.Caller("rest", c), c.Param("ensemble"))
	if err != nil {
		return err
	}
	defer lease.Release()
	x.buffer, err = web.ReadBody(x.buffer[:0], c.Request, lease)
	if err != nil {
		return err
	}
	query, isJSON, err := payload.Decode(c.GetHeader("Content-Type"), x.buffer, lease.Endpoint(), d.service.Limits().Rows)
	if err != nil {
		return err
	}
	if web.WantsEvents(c.Request) {
		return stream(c, lease, query, x)
	}
	ctx := dag.WithTrace(c.Request.Context(), dag.Trace{StepDone: x.timings.add})
	rows, err := lease.Run(ctx, &query.Request)
	if timing := x.timings.header(); timing != "" {
		c.Writer.Header()["Server-Timing"] = []string{timing}
	}
	if err != nil {
		return err
	}
	if isJSON {
		x.buffer = query.AppendReply(x.buffer[:0], rows)
	} else {
		web.SetNoteHeaders(c, rows) // plain text has no room for _rows
		if image, media := query.AppendImage(x.buffer[:0], rows[0]); media != "" {
			web.SendAs(c, media, image)
			return nil
		}
		x.buffer, isJSON = query.AppendText(x.buffer[:0], rows[0])
	}
	web.Send(c, http.StatusOK, x.buffer, isJSON)
	return nil
}

func refuse(c *gin.Context, status int, err error) {
	web.Send(c, status, rowjson.AppendError(nil, err), true)
}
