// Package console is the operator's page: it draws the ensembles, tries them, and shows how they are doing.
//
// The page itself is in the folder page, and AddRoutes lists the routes that its scripts call. In their replies, times
// are in milliseconds, and counts are totals from which the page works out rates.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

//go:embed page
var page embed.FS

// doorName labels this door's requests in metrics.
const doorName = "console"

// contentPolicy lets the page load only its own files, and has the browser refuse any string that a script treats as
// markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// AddRoutes adds the page at /, and its files and data under /console. The data needs the right Debug.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	h := handler{service: service}
	routes := router.Group("", setSecurityHeaders)

	routes.GET("/", web.TokenInQuery, h.index)
	files, _ := fs.ReadDir(page, "page") // an embedded folder is always there
	for _, file := range files {
		if name := file.Name(); name != "index.html" {
			routes.GET("/console/"+name, func(c *gin.Context) { sendFile(c, http.StatusOK, name) })
		}
	}

	routes.GET("/console/api/status", h.jsonRoute(h.status))
	routes.GET("/console/api/ensemble", h.jsonRoute(describeEnsemble))
	routes.GET("/console/api/displays", h.jsonRoute(h.displays))
	routes.POST("/console/api/try", web.Handle(h.try))
}

type handler struct{ service *gateway.Service }

func setSecurityHeaders(c *gin.Context) {
	c.Header("Content-Security-Policy", contentPolicy)
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Referrer-Policy", "no-referrer")
	c.Header("Cache-Control", "no-store")
}

// index sends the page, even as the body of a refusal, since a browser sends no key unless its link has one.
// The page holds no data. It asks for a key, or waits for the server to be ready.
func (h handler) index(c *gin.Context) {
	status := http.StatusOK
	if _, _, err := h.authorize(c); err != nil {
		status = web.Status(c, err)
	}
	sendFile(c, status, "index.html")
}

func sendFile(c *gin.Context, status int, name string) {
	content, _ := page.ReadFile("page/" + name) // only embedded files have a route
	c.Data(status, mediaTypes[path.Ext(name)], content)
}

// authorize refuses a caller who lacks the right Debug.
func (h handler) authorize(c *gin.Context) (*configs.Config, gateway.Grant, error) {
	return catalog.Visit(h.service, web.Caller(doorName, c), gateway.Debug)
}

// jsonRoute returns a handler that authorizes the caller, and sends what answer returns as JSON.
func (h handler) jsonRoute(answer func(*gin.Context, *configs.Config, gateway.Grant) (any, error)) gin.HandlerFunc {
	return web.Handle(func(c *gin.Context) error {
		config, grant, err := h.authorize(c)
		if err != nil {
			return err
		}
		reply, err := answer(c, config, grant)
		if err != nil {
			return err
		}
		web.Send(c, http.StatusOK, encodeJSON(reply), true)
		return nil
	})
}

func encodeJSON(reply any) []byte {
	// Marshal cannot fail, since no reply holds a value that JSON lacks.
	text, _ := json.Marshal(reply, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return text
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// errorText returns an error's whole text, or "" for nil. The console is only for callers with the right Debug.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return dag.Reveal(err).Error()
}
