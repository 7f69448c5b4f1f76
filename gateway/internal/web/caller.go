// Package web is what the HTTP doors share. In the order in which a request meets them, its files say who is calling
// (caller.go), read the body (body.go), and send a reply (reply.go), events (events.go) or an error (errors.go).
package web

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/gateway"
)

// Caller returns the caller of a request that came through a door.
func Caller(door string, c *gin.Context) gateway.Caller {
	return gateway.OverHTTP(cmp.Or(c.GetString(outerDoorKey{}), door), c.Writer, c.Request)
}

type outerDoorKey struct{}

// CountAs returns middleware that makes requests count as those of a door, whichever door's handler answers them.
// It is for a door that hands its requests on to others.
func CountAs(door string) gin.HandlerFunc {
	return func(c *gin.Context) { c.Set(outerDoorKey{}, door) }
}

// TokenInQuery is middleware that takes ?token= for a credential. It is for the routes that are opened by a link or by
// go tool pprof, which cannot send a header.
func TokenInQuery(c *gin.Context) {
	if token := c.Query("token"); token != "" {
		c.Request.Header.Set("Authorization", "Bearer "+token)
	}
}
