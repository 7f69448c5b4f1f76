package triton

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/client"
)

// poolConfig is the keys of one pool.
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

// section is the top-level key triton. It implements dag.Section and remote.Pools.
type section struct {
	configs dag.Map[poolConfig]
	pools   map[string]*servers.Pool // those that have started
	fleet   fleet
}

// Unwrap returns what the key is decoded into.
func (s *section) Unwrap() any { return &s.configs }

// Check starts to watch the servers, since the steps' checks need their models. It does not wait for the servers.
func (s *section) Check(ctx context.Context, files dag.Files) error {
	s.pools = map[string]*servers.Pool{}
	var errs []error
	for _, entry := range s.configs {
		if err := s.start(ctx, files, entry.Key, entry.Value); err != nil {
			errs = append(errs, dag.KeyErrorf(entry.Key, "%s", strings.ReplaceAll(err.Error(), "\n", "; ")))
		}
	}
	return errors.Join(errs...)
}

func (s *section) start(ctx context.Context, files dag.Files, name string, config poolConfig) error {
	options, err := config.options(ctx, files, name)
	if err != nil {
		return err
	}
	started, err := servers.Start(options)
	if err != nil {
		return err
	}
	s.pools[name] = started
	if options.AllModels || len(options.Models) > 0 {
		s.fleet.pools = append(s.fleet.pools, exposedPool{Pool: started, all: options.AllModels, models: options.Models})
	}
	return nil
}

func (c poolConfig) options(ctx context.Context, files dag.Files, name string) (servers.Options, error) {
	if len(c.Servers) == 0 {
		return servers.Options{}, errors.New(`servers: expected at least one, such as "grpc://triton:8001"`)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(c.Servers))); len(distinct) < len(c.Servers) {
		return servers.Options{}, errors.New("servers: one is listed twice")
	}
	secure, err := c.TLS.load(ctx, files)
	if err != nil {
		return servers.Options{}, dag.KeyErrorf("tls", "%w", err)
	}
	header := http.Header{}
	for _, entry := range c.Headers {
		header.Set(entry.Key, strings.TrimSpace(entry.Value))
	}
	models, allModels := c.exposed()

	return servers.Options{
		Options: pool.Options{
			Name:          name,
			Addresses:     c.Servers,
			Lookup:        net.DefaultResolver.LookupHost,
			Refresh:       cmp.Or(c.Refresh, 5*time.Second),
			HealthTimeout: cmp.Or(c.HealthTimeout, 1300*time.Millisecond),
			EjectFor:      cmp.Or(c.EjectFor, 30*time.Second),
			SlowStart:     cmp.Or(c.SlowStart, 30*time.Second),
		},
		Client: client.Options{
			Header:        header,
			TLS:           secure,
			Compression:   c.Compression,
			MaxReplyBytes: cmp.Or(c.MaxReplyBytes, 256<<20),
		},
		SharedMemory: c.SharedMemory || c.SharedGPU != nil,
		SharedGPU:    c.SharedGPU,
		Models:       models,
		AllModels:    allModels,
	}, nil
}

// exposed reads the key expose, whose true or false has been decoded as a list of one name.
func (c poolConfig) exposed() (models []string, all bool) {
	if len(c.Expose) == 1 {
		switch strings.ToLower(c.Expose[0]) {
		case "true":
			return nil, true
		case "false":
			return nil, false
		}
	}
	return c.Expose, false
}

// load reads the PEM files. It returns nil for a pool that has no key tls.
func (c *tlsConfig) load(ctx context.Context, files dag.Files) (*tls.Config, error) {
	if c == nil {
		return nil, nil
	}
	paths := []string{c.CA, c.Cert, c.Key}
	for i, ref := range paths {
		if ref == "" {
			continue
		}
		path, err := files.Path(ctx, ref)
		if err != nil {
			return nil, err
		}
		paths[i] = path
	}
	config, err := client.LoadTLS(paths[0], paths[1], paths[2])
	if err != nil {
		return nil, err
	}
	config.ServerName = c.ServerName
	return config, nil
}

// Open waits for the servers to tell the models that are exposed, so that the index is whole from the start.
func (s *section) Open(ctx context.Context) error {
	for _, exposed := range s.fleet.pools {
		exposed.Settle(ctx)
	}
	return nil
}

// Close stops watching the servers.
func (s *section) Close() error {
	for _, started := range s.pools {
		started.Close()
	}
	return nil
}

// Fleet implements remote.Pools.
func (s *section) Fleet() remote.Fleet {
	if len(s.fleet.pools) == 0 {
		return nil
	}
	return &s.fleet
}

// Status implements remote.Pools.
func (s *section) Status(ctx context.Context) []remote.PoolStatus {
	var statuses []remote.PoolStatus
	for _, entry := range s.configs {
		started := s.pools[entry.Key]
		started.Settle(ctx)
		statuses = append(statuses, remote.PoolStatus{Name: entry.Key, Servers: started.Status()})
	}
	return statuses
}

// findPool returns the named pool of a step's config, or the only one if the name is empty.
func findPool(site *dag.Site, name string) (*servers.Pool, error) {
	s, _ := site.Section.(*section)
	if s == nil || len(s.configs) == 0 {
		return nil, errors.New(`there is no pool: add one at the top of the file, as in triton: {gpu: {servers: ["grpc://triton:8001"]}}`)
	}
	var names []string
	for _, entry := range s.configs {
		names = append(names, entry.Key)
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}

	switch {
	case s.pools[name] != nil:
		return s.pools[name], nil
	case slices.Contains(names, name):
		return nil, dag.Deferred(errors.New("its pool has a fault"), nil) // which has been reported
	case name == "":
		return nil, errors.New("there are several pools, so name one of: " + strings.Join(names, ", "))
	default:
		return nil, errors.New(suggest.Unknown("pool", name, names))
	}
}
