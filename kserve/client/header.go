package client

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
)

type headerKey struct{}

// WithHeader returns a context whose calls carry more headers. Each replaces any other of its name.
func WithHeader(ctx context.Context, header http.Header) context.Context {
	outer, _ := ctx.Value(headerKey{}).(http.Header)
	return context.WithValue(ctx, headerKey{}, mergeHeaders(outer, header))
}

// header returns a new set of the headers for one call.
func (o *Options) header(ctx context.Context) http.Header {
	added, _ := ctx.Value(headerKey{}).(http.Header)
	return mergeHeaders(o.Header, added)
}

func mergeHeaders(base, more http.Header) http.Header {
	merged := make(http.Header, len(base)+len(more))
	maps.Copy(merged, base)
	for key, values := range more.Clone() {
		merged[http.CanonicalHeaderKey(key)] = values
	}
	return merged
}

// checkHeader holds both protocols to the headers that gRPC takes. A bad one would otherwise look like a failure of the server.
func checkHeader(header http.Header) error {
	unprintable := func(c rune) bool { return c < ' ' || c > '~' }
	for key, values := range header {
		if key == "" || strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			return invalidf("header %.80q: a name may hold only letters, digits and -_.", key)
		}
		if slices.ContainsFunc(values, func(v string) bool { return strings.ContainsFunc(v, unprintable) }) {
			return invalidf("header %.80q: a value may hold only printable ASCII, and no line break", key)
		}
	}
	return nil
}
