package triton

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/client"
)

type poolConfig struct {
	Servers       []string        `key:"servers,required" doc:"Each server, as grpc://, grpcs://, http:// or https:// and HOST:PORT. Each address of a name is a server."`
	Expose        []string        `key:"expose" doc:"The models to serve under tutti's own v2 routes, or true for all."`
	Headers       dag.Map[string] `key:"headers" doc:"Headers for every call, such as Authorization."`
	TLS           *tlsConfig      `key:"tls" doc:"PEM files, for grpcs:// and https://."`
	Compression   string          `key:"compression" enum:"gzip,deflate" doc:"Compresses inference requests and replies."`
	SharedMemory  bool            `key:"shared_memory" doc:"Passes large tensors through system shared memory to servers on the same host."`
	SharedGPU     *int            `key:"shared_memory_device_id" min:"0" max:"1023" doc:"Passes them through CUDA shared memory on this GPU instead, which the servers must know by the same number."`
	MaxReplyBytes int             `key:"max_reply_bytes" min:"1" max:"2147483647" doc:"The largest reply. The default is 256 MiB."`
	Refresh       time.Duration   `key:"refresh" doc:"The time between looks at names and models. The default is 5s."`
	HealthTimeout time.Duration   `key:"health_timeout" doc:"How long a server may answer nothing before its calls move. The default is 1.3s."`
	EjectFor      time.Duration   `key:"eject_for" doc:"How long a failing server is passed over the first time. The default is 30s."`
	SlowStart     time.Duration   `key:"slow_start" doc:"How long a server that has come back takes to reach its full share. The default is 30s."`
}

type tlsConfig struct {
	CA         string `key:"ca" doc:"The authorities to trust, in place of the system's."`
	Cert       string `key:"cert" doc:"tutti's certificate, for mutual TLS."`
	Key        string `key:"key" doc:"The key of that certificate."`
	ServerName string `key:"server_name" doc:"The name that the servers' certificates have, if their addresses have another."`
}

// pools is the top-level key triton.
type pools struct {
	configs dag.Map[poolConfig]
	started map[string]*servers.Pool
	exposed *fleet
}

// Unwrap returns what the key is decoded into.
func (ps *pools) Unwrap() any { return &ps.configs }

// Check starts to watch the servers, since the steps' checks need their models. It does not wait for them.
func (ps *pools) Check(ctx context.Context, files dag.Files) error {
	ps.started = map[string]*servers.Pool{}
	var errs []error
	for _, entry := range ps.configs {
		options, err := entry.Value.options(ctx, files)
		var pool *servers.Pool
		options.Name = entry.Key
		if err == nil {
			pool, err = servers.Start(options)
		}
		if err != nil {
			errs = append(errs, dag.KeyErrorf(entry.Key, "%s", strings.ReplaceAll(err.Error(), "\n", "; ")))
			continue
		}
		ps.started[entry.Key] = pool
		if options.AllModels || len(options.Models) > 0 {
			ps.exposed = cmp.Or(ps.exposed, &fleet{})
			ps.exposed.pools = append(ps.exposed.pools, exposure{pool, options.AllModels, options.Models})
		}
	}
	return errors.Join(errs...)
}

func (c poolConfig) options(ctx context.Context, files dag.Files) (options servers.Options, err error) {
	options = servers.Options{
		Addresses: c.Servers, SharedMemory: c.SharedMemory || c.SharedGPU != nil, SharedGPU: c.SharedGPU,
		Models: c.Expose, Lookup: net.DefaultResolver.LookupHost,
		Refresh: cmp.Or(c.Refresh, 5*time.Second), HealthTimeout: cmp.Or(c.HealthTimeout, 1300*time.Millisecond),
		EjectFor: cmp.Or(c.EjectFor, 30*time.Second), SlowStart: cmp.Or(c.SlowStart, 30*time.Second),
		Client: client.Options{Header: http.Header{}, Compression: c.Compression, MaxReplyBytes: cmp.Or(c.MaxReplyBytes, 256<<20)},
	}
	if len(c.Servers) == 0 {
		return options, errors.New(`servers: expected at least one, such as "grpc://triton:8001"`)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(c.Servers)))) < len(c.Servers) {
		return options, errors.New("servers: one is listed twice")
	}
	if len(c.Expose) == 1 {
		if all, err := strconv.ParseBool(strings.ToLower(c.Expose[0])); err == nil && len(c.Expose[0]) > 1 {
			options.Models = nil
			options.AllModels = all
		}
	}
	for _, header := range c.Headers {
		options.Client.Header.Set(header.Key, strings.TrimSpace(header.Value))
	}
	if c.TLS == nil {
		return options, nil
	}
	paths := []string{c.TLS.CA, c.TLS.Cert, c.TLS.Key}
	for i, ref := range paths {
		if ref != "" && err == nil {
			paths[i], err = files.Path(ctx, ref)
		}
	}
	if err == nil {
		options.Client.TLS, err = client.LoadTLS(paths[0], paths[1], paths[2])
	}
	if err != nil {
		return options, dag.KeyErrorf("tls", "%w", err)
	}
	options.Client.TLS.ServerName = c.TLS.ServerName
	return options, nil
}

// Open waits for the first look at the models that are exposed, so that the index is whole from the start.
func (ps *pools) Open(ctx context.Context) error {
	if ps.exposed != nil {
		for _, e := range ps.exposed.pools {
			e.Settle(ctx)
		}
	}
	return nil
}

// Close stops watching the servers.
func (ps *pools) Close() error {
	for _, pool := range ps.started {
		pool.Close()
	}
	return nil
}

// Status implements remote.Pools.
func (ps *pools) Status(ctx context.Context) (all []remote.PoolStatus) {
	for _, entry := range ps.configs {
		pool := ps.started[entry.Key]
		pool.Settle(ctx)
		all = append(all, remote.PoolStatus{Name: entry.Key, Servers: pool.States()})
	}
	return all
}

// named returns a pool, or the only one if the name is empty.
func (ps *pools) named(name string) (*servers.Pool, error) {
	var names []string
	for _, entry := range ps.configs {
		names = append(names, entry.Key)
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	switch {
	case ps.started[name] != nil:
		return ps.started[name], nil
	case slices.Contains(names, name):
		return nil, dag.Deferred(errors.New("its pool has a fault"), nil) // which has been reported
	case len(names) == 0:
		return nil, errors.New(`there is no pool: add one at the top of the file, as in triton: {gpu: {servers: ["grpc://triton:8001"]}}`)
	case name == "":
		return nil, errors.New("there are several pools, so name one of: " + strings.Join(names, ", "))
	default:
		return nil, errors.New(suggest.Unknown("pool", name, names))
	}
}
