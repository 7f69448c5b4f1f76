package pool

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
)

// resolver keeps a server in the pool for each IP address of one configured address.
type resolver struct {
	pool    *Pool
	index   int // in Options.Addresses
	url     *url.URL
	servers map[string]*Server // by IP address
	failing bool               // the last lookup failed, which has been logged
}

// discover resolves one address again and again, until ctx ends.
func (p *Pool) discover(ctx context.Context, index int) {
	r := &resolver{pool: p, index: index, url: p.addressURL(index), servers: map[string]*Server{}}
	r.resolve(ctx, true)
	p.firstChecks.Done()
	for sleep(ctx, p.options.Refresh, nil) {
		r.resolve(ctx, false)
	}
}

func (p *Pool) addressURL(index int) *url.URL {
	address, _ := url.Parse(p.options.Addresses[index]) // the caller of New has checked it
	return address
}

// resolve makes one lookup. While the name does not resolve, its servers stay as they are.
func (r *resolver) resolve(ctx context.Context, first bool) {
	p := r.pool
	ips, err := r.lookup(ctx)
	if err == nil {
		r.reconcile(ctx, ips, first)
	} else if !r.failing && ctx.Err() == nil {
		slog.Warn(p.telemetry.subject+"'s name does not resolve", "pool", p.options.Name, "host", r.url.Hostname(), "cause", err)
	}
	r.failing = err != nil

	p.mu.Lock()
	defer p.mu.Unlock()
	if len(r.servers) == 0 {
		p.unresolved[r.index] = err
	} else {
		delete(p.unresolved, r.index)
	}
}

func (r *resolver) lookup(ctx context.Context) ([]string, error) {
	host := r.url.Hostname()
	if net.ParseIP(host) != nil {
		return []string{host}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, ControlTimeout)
	defer cancel()
	return r.pool.options.Lookup(ctx, host)
}

// reconcile adds and removes servers, so that there is one for each of ips.
func (r *resolver) reconcile(ctx context.Context, ips []string, first bool) {
	for _, ip := range ips {
		if r.servers[ip] == nil {
			r.servers[ip] = newServer(r.pool, r.index, r.url, ip)
			r.pool.add(ctx, r.servers[ip], first)
		}
	}
	for ip, server := range r.servers {
		if !slices.Contains(ips, ip) {
			r.pool.remove(server)
			delete(r.servers, ip)
		}
	}
}

// add begins to watch a server. Settle waits only for the servers of an address's first lookup.
func (p *Pool) add(ctx context.Context, server *Server, first bool) {
	checked := func() {}
	if first {
		p.firstChecks.Add(1)
		checked = sync.OnceFunc(p.firstChecks.Done)
	}
	server.late.Store(!first)
	p.changeServers(func(servers []*Server) []*Server {
		servers = append(servers, server)
		slices.SortStableFunc(servers, func(a, b *Server) int { return a.addressIndex - b.addressIndex })
		return servers
	})
	p.Go(func() { server.watch(ctx, checked) })
}

// remove gives a server no more calls. The server is closed once its calls have ended.
func (p *Pool) remove(server *Server) {
	p.changeServers(func(servers []*Server) []*Server {
		return slices.DeleteFunc(servers, func(other *Server) bool { return other == server })
	})
	server.removed.Store(true)
	slog.Info(p.telemetry.subject+" has left its name", "pool", p.options.Name, "server", server.name)
}

// changeServers publishes what change makes of a copy of the servers.
func (p *Pool) changeServers(change func([]*Server) []*Server) {
	p.mu.Lock()
	servers := change(slices.Clone(p.Servers()))
	p.servers.Store(&servers)
	p.mu.Unlock()
	p.protocol.ServersChanged()
}

// Unresolved returns a status for each address that has no server.
func (p *Pool) Unresolved() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	var statuses []Status
	for _, index := range slices.Sorted(maps.Keys(p.unresolved)) {
		cause := cmp.Or(p.unresolved[index], errNoAnswerYet)
		statuses = append(statuses, Status{Name: displayName(p.addressURL(index)), Err: cause})
	}
	return statuses
}
