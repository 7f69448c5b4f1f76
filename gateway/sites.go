package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// AnyHost stands for every name in Sites.Hosts.
const AnyHost = "*"

// Sites says which HTTP requests are answered without a key. Any web page can make its visitor's browser send a
// request to loopback, and can read the answer if it makes its own name resolve to that address.
//
// The zero value refuses the pages of other sites and, on loopback, every name but localhost.
type Sites struct {
	// Hosts are the names that the Host header may have, besides localhost and any IP address.
	// If there are none, only the requests that arrive on loopback are checked.
	Hosts []string
	// AllowsOrigin, if not nil, reports whether the page of another site that sent a request may do so.
	AllowsOrigin func(*http.Request) bool
}

// Trust sets the sites that later requests may come from without a key.
func (s *Service) Trust(sites Sites) { s.sites.Store(&sites) }

// Check refuses a request that names a foreign host, or comes from a page of another site.
func (s Sites) Check(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if !s.allowsHost(r, host) {
		return dag.Errorf(dag.Forbidden, "a request with no key may not name the host %.100q: list it with --allow-host", host)
	}
	if !fromAnotherSite(r) || followsLink(r) {
		return nil
	}
	if s.AllowsOrigin != nil && s.AllowsOrigin(r) {
		return nil
	}
	return dag.Errorf(dag.Forbidden,
		"a request with no key may not come from a page of another site: list its origin %.100q with --cors-origin",
		r.Header.Get("Origin"))
}

func (s Sites) allowsHost(r *http.Request, host string) bool {
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	if name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return true
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "" { // only a name can be made to resolve elsewhere
		return true
	}
	if len(s.Hosts) == 0 {
		local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		return !ok || !local.IP.IsLoopback()
	}
	return slices.ContainsFunc(s.Hosts, func(listed string) bool {
		return listed == AnyHost || strings.EqualFold(listed, name)
	})
}

// fromAnotherSite reports whether a browser sent the request for a page of another origin.
func fromAnotherSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "cross-site" || site == "same-site"
	}
	// A browser leaves Sec-Fetch-Site out of a WebSocket's handshake, and out of plain HTTP to any host but loopback.
	origin := r.Header.Get("Origin")
	return origin != "" && !strings.HasSuffix(origin, "://"+r.Host)
}

// followsLink reports whether the answer is to fill a browser's window, where the other site cannot read it.
func followsLink(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}
