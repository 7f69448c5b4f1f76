package gateway

import (
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// parseCacheControl reads a Cache-Control header. With no-cache the answer is computed afresh, and stored.
// With no-store the cache is neither read nor written.
func parseCacheControl(header string) *dag.CacheUse {
	use := new(dag.CacheUse)
	for directive := range strings.SplitSeq(strings.ToLower(header), ",") {
		switch strings.TrimSpace(directive) {
		case "no-cache", "max-age=0":
			use.NoRead = true
		case "no-store":
			use.NoRead = true
			use.NoWrite = true
		}
	}
	return use
}

// setCacheStatus tells the caller what the cache did for its request, in the Cache-Status header of RFC 9211.
func setCacheStatus(caller Caller, use *dag.CacheUse) {
	hits := use.Hits.Load()
	misses := use.Misses.Load()
	status := "tutti; hit"
	switch {
	case use.NoRead:
		status = "tutti; fwd=request"
	case hits == 0 && misses == 0:
		status = "tutti; fwd=bypass"
	case hits == 0:
		status = "tutti; fwd=miss"
	case misses > 0:
		status = "tutti; fwd=partial; hits=" + strconv.FormatInt(hits, 10) + "; misses=" + strconv.FormatInt(misses, 10)
	}
	caller.SetHeader("Cache-Status", status)
}
