// Package rest is the plain door: POST /predict, and the health routes.
package rest

import (
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/rowjson"
)

// Header values that every reply shares, so that setting one allocates nothing.
var (
	typeJSON = []string{"application/json"}
	typeText = []string{"text/plain; charset=utf-8"}
	noSniff  = []string{"nosniff"}
)

// New returns a router with the door's routes. Other doors may add theirs.
func New(service *gateway.Service) *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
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
		Fail(c, err)
	}
	if cap(x.buffer) <= maxKeptBuffer {
		x.timings.reset()
		exchanges.Put(x)
	}
}

func (d door) predict(c *gin.Context, x *exchange) (err error) {
	defer dag.Recover(&err)
	lease, err := d.service.Admit(c.Param("ensemble"))
	if err != nil {
		return err
	}
	defer lease.Release()
	if x.buffer, err = readBody(x.buffer[:0], c.Request, d.service.Limits().BodyBytes); err != nil {
		return err
	}
	query, isJSON, err := decode(c.Request.Header, x.buffer, lease.Plan, d.service.Limits().Rows)
	if err != nil {
		return err
	}
	query.Observe = x.timings.add
	rows, err := lease.Run(c.Request.Context(), &query.Request)
	header := c.Writer.Header()
	if timing := x.timings.header(); timing != "" {
		header["Server-Timing"] = []string{timing}
	}
	if err != nil {
		return err
	}
	if isJSON {
		x.buffer = query.AppendReply(x.buffer[:0], rows)
	} else {
		x.buffer, isJSON = query.AppendText(x.buffer[:0], rows[0])
		for _, note := range rows[0].Notes { // plain text has no room for _rows
			header.Add("Tutti-Note", strconv.QuoteToASCII(note.Step+": "+string(note.Kind)))
		}
	}
	send(c, http.StatusOK, x.buffer, isJSON)
	return nil
}

func send(c *gin.Context, status int, body []byte, isJSON bool) {
	header := c.Writer.Header()
	if header["Content-Type"] = typeJSON; !isJSON {
		header["Content-Type"], header["X-Content-Type-Options"] = typeText, noSniff
	}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	c.Writer.WriteHeader(status)
	_, _ = c.Writer.Write(body) // it fails only for a caller who has left
}

// Fail answers with an error's status, and its message as {"error": "..."}.
func Fail(c *gin.Context, err error) {
	status := gateway.HTTPStatus(err)
	switch {
	case errors.Is(err, errMediaType):
		status = http.StatusUnsupportedMediaType
	case status == http.StatusTooManyRequests:
		c.Header("Retry-After", "1")
	case status == http.StatusInternalServerError:
		// A model's own words may quote its input, so only the caller gets them.
		slog.Error("a request failed", "route", c.Request.URL.Path, "step", dag.StepOf(err))
	}
	refuse(c, status, err)
}

func refuse(c *gin.Context, status int, err error) {
	send(c, status, rowjson.AppendError(nil, err), true)
}
