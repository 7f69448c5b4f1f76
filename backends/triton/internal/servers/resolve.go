package servers

import (
	"context"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync"
)

// resolve keeps a server for each IP address of one name. While the name does not resolve, they stay as they are.
func (p *Pool) resolve(ctx context.Context, rank int, address string) {
	u, _ := url.Parse(address) // Start has checked it
	known := map[string]*server{}
	failing := false
	for first := true; first || pause(ctx, p.options.Refresh, nil); first = false {
		ips, err := p.lookup(ctx, u.Hostname())
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("a Triton server's name does not resolve", "pool", p.Name(), "host", u.Hostname(), "cause", err)
		}
		failing = err != nil
		if !failing {
			for _, ip := range ips {
				if known[ip] == nil {
					known[ip] = p.add(ctx, rank, u, ip, first)
				}
			}
			for ip, s := range known {
				if !slices.Contains(ips, ip) {
					p.remove(s)
					delete(known, ip)
				}
			}
		}
		p.mu.Lock()
		delete(p.unresolved, rank)
		if len(known) == 0 {
			p.unresolved[rank] = err
		}
		p.mu.Unlock()
		if first {
			p.looks.Done()
		}
	}
}

func (p *Pool) lookup(ctx context.Context, host string) ([]string, error) {
	if net.ParseIP(host) != nil {
		return []string{host}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	return p.options.Lookup(ctx, host)
}

func (p *Pool) add(ctx context.Context, rank int, u *url.URL, ip string, first bool) *server {
	s := newServer(p, rank, u, ip)
	looked := func() {}
	s.late = !first
	if first {
		p.looks.Add(1)
		looked = sync.OnceFunc(p.looks.Done)
	}
	p.update(func() {
		p.servers = append(p.servers, s)
		slices.SortStableFunc(p.servers, func(a, b *server) int { return a.rank - b.rank })
	})
	p.watchers.Go(func() { s.watch(ctx, looked) })
	return s
}

// remove gives a server no more calls. It is closed when those that it has have ended.
func (p *Pool) remove(s *server) {
	p.update(func() { p.servers = slices.DeleteFunc(p.servers, func(other *server) bool { return other == s }) })
	s.removed.Store(true)
	slog.Info("a Triton server has left its name", "pool", p.Name(), "server", s.name)
}
