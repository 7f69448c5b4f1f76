package servers

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	// pulse is the time between health checks. With the health timeout, it bounds how long a frozen server holds a call.
	pulse = 400 * time.Millisecond
	// leastPulse and leastRefresh space the looks that failing calls ask for.
	leastPulse, leastRefresh = 20 * time.Millisecond, 250 * time.Millisecond
	controlTimeout           = 5 * time.Second
)

// server is one IP address and port.
type server struct {
	pool     *Pool
	rank     int    // of its address in the config
	name     string // for the log, and never for a caller
	host, ip string
	streams  bool // it speaks gRPC
	client   *client.Client
	regions  *regions // nil without shared memory

	up      atomic.Pointer[uptime] // nil while it is down
	doubted atomic.Bool            // it has lost a call since its last health check
	removed atomic.Bool
	load    atomic.Int64 // calls under way
	answers atomic.Uint64
	// roundTrip is the usual time of a health check, in nanoseconds.
	roundTrip atomic.Int64
	check     chan struct{} // asks for a health check
	relearn   chan struct{} // asks for a look at its models

	// Guarded by the pool.
	late   bool  // it has been away, so it starts slowly
	fault  error // why it was last down
	index  []*pb.RepositoryIndexResponse_ModelIndex
	models map[string][]*holder
	faults map[string]bool // the models that could not be learned, so that each is logged once
}

// uptime ends when a server stops answering, which ends the calls that wait for it.
type uptime struct{ context.Context }

// join returns a context that also ends with the uptime.
func (u *uptime) join(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(u.Context, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// bound is join for calls other than inferences, which have a timeout too.
func (u *uptime) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, leave := u.join(ctx)
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	return ctx, func() {
		cancel()
		leave()
	}
}

func newServer(p *Pool, rank int, u *url.URL, ip string) *server {
	s := &server{
		pool: p, rank: rank, name: nameOf(u), host: u.Hostname(), ip: ip, streams: isGRPC(u.Scheme),
		check: make(chan struct{}, 1), relearn: make(chan struct{}, 1), models: map[string][]*holder{}, faults: map[string]bool{},
	}
	if ip != s.host {
		s.name += " at " + ip
	}
	options := p.options.Client
	// The address keeps its name, for TLS and for the Host header.
	options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		_, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ip, port))
	}
	s.client, _ = client.New(u.String(), options) // Start has tried it
	if p.options.SharedMemory {
		s.regions = &regions{server: s}
	}
	return s
}

// nameOf leaves out the path and the query, which may hold a key.
func nameOf(u *url.URL) string { return u.Scheme + "://" + u.Host }

func isGRPC(address string) bool { return strings.HasPrefix(strings.ToLower(address), "grpc") }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// watch checks the server's health until the pool closes, or it is removed and has no calls. It calls looked once
// the server is known to be down, or its models are known.
func (s *server) watch(ctx context.Context, looked func()) {
	ctx, stop := context.WithCancel(ctx)
	var learner sync.WaitGroup
	learner.Go(func() { s.keepLearning(ctx, looked) })
	answering, strand := context.WithCancel(ctx)
	for first := true; !s.removed.Load() || s.load.Load() > 0; first = false {
		switch err := s.probe(ctx); {
		case ctx.Err() != nil:
		case err == nil:
			s.markUp(answering, first)
		default:
			s.markDown(err, first)
			looked()
			// A server that says no, or refuses new connections, may be draining: its calls get to finish.
			if kserve.CodeOf(err) == kserve.Deadline {
				strand()
				answering, strand = context.WithCancel(ctx)
			}
		}
		if !pause(ctx, leastPulse, nil) || !pause(ctx, pulse-leastPulse, s.check) {
			break
		}
	}
	strand()
	stop()
	learner.Wait()
	looked()
	s.regions.close()
	_ = s.client.Close() // nothing is left to do about it
}

// probe asks whether the server is live, and not whether it is ready, which it denies if any one model has failed.
func (s *server) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.pool.options.HealthTimeout)
	defer cancel()
	before := s.answers.Load()
	switch live, err := s.askLive(ctx); {
	case live, kserve.CodeOf(err) == kserve.Deadline && s.answers.Load() != before: // then it is only busy
		return nil
	case err == nil:
		return errors.New("it says that it is not live")
	default:
		return err
	}
}

// askLive asks a second time if the first is slow. Triton serves each HTTP connection on one of a few threads, and
// loading a model blocks that thread, so one connection may be silent while the server is well.
func (s *server) askLive(ctx context.Context) (bool, error) {
	type answer struct {
		live bool
		err  error
	}
	var askers sync.WaitGroup
	defer askers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, 2)
	ask := func() {
		start := time.Now()
		live, err := s.client.Live(ctx)
		if live {
			s.timeTrip(int64(time.Since(start)))
		}
		answers <- answer{live, err}
	}
	askers.Go(ask)
	for again := time.After(s.pool.options.HealthTimeout / 3); ; {
		select {
		case a := <-answers:
			return a.live, a.err
		case <-again:
			s.client.CloseIdleConnections()
			askers.Go(ask)
		}
	}
}

// timeTrip follows a quicker trip at once and a slower one gradually, since that may only have waited for a core.
func (s *server) timeTrip(took int64) {
	if usual := s.roundTrip.Load(); usual > 0 && took > usual {
		took = usual + min(took-usual, usual)/8
	}
	s.roundTrip.Store(took)
}

func (s *server) markUp(answering context.Context, first bool) {
	s.doubted.Store(false)
	if s.up.CompareAndSwap(nil, &uptime{answering}) {
		if signal(s.relearn); !first {
			slog.Info("a Triton server is up", "pool", s.pool.Name(), "server", s.name)
		}
	}
}

func (s *server) markDown(cause error, first bool) {
	if s.up.Swap(nil) == nil && !first {
		return
	}
	slog.Warn("a Triton server is down", "pool", s.pool.Name(), "server", s.name, "cause", cause)
	s.pool.update(func() {
		s.late, s.fault = true, cause
		for model := range s.models {
			s.models[model] = nil
		}
	})
	s.regions.retireAll()
}

// keepLearning is apart from the health checks, since a server that loads a model may be slow to list its models.
func (s *server) keepLearning(ctx context.Context, looked func()) {
	for pause(ctx, s.pool.options.Refresh, s.relearn) {
		up := s.up.Load()
		if up == nil {
			continue
		}
		bounded := func(f func(context.Context)) {
			ctx, cancel := up.bound(ctx)
			defer cancel()
			f(ctx)
		}
		if s.pool.options.AllModels {
			bounded(s.learnIndex)
		}
		for _, model := range s.watched() {
			bounded(func(ctx context.Context) { s.learn(ctx, model) })
		}
		looked()
		bounded(s.regions.tidy)
		pause(ctx, min(leastRefresh, s.pool.options.Refresh), nil)
	}
}

func (s *server) learnIndex(ctx context.Context) {
	index, err := s.client.Index(ctx, false)
	if s.report("", err); err != nil {
		return
	}
	s.pool.update(func() {
		s.index = index
		maps.DeleteFunc(s.models, func(_ string, holders []*holder) bool { return len(holders) == 0 })
	})
}

// watched returns the models that are wanted, listed as ready, or held.
func (s *server) watched() []string {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	models := slices.AppendSeq(slices.Collect(maps.Keys(s.pool.wanted)), maps.Keys(s.models))
	for _, entry := range s.index {
		if entry.GetState() == "READY" {
			models = append(models, entry.GetName())
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// learn finds out which versions of a model the server has ready. If it does not say, they stay as they were.
func (s *server) learn(ctx context.Context, model string) {
	found, err := s.describe(ctx, model)
	if s.report(model, err); err != nil {
		return
	}
	s.pool.mu.Lock()
	old := s.models[model]
	s.pool.mu.Unlock()
	for i, h := range found {
		same := func(o *holder) bool {
			return o.version == h.version && o.members == h.members && proto.Equal(o.config, h.config)
		}
		if at := slices.IndexFunc(old, same); at >= 0 {
			found[i] = old[at]
			found[i].doubted.Store(false)
		}
	}
	if slices.Equal(found, old) {
		return
	}
	s.pool.update(func() {
		if s.up.Load() == nil {
			return
		}
		for _, h := range found {
			if s.late && !slices.Contains(old, h) {
				h.since.Store(now())
			}
		}
		s.models[model] = found
	})
}

// report logs that a model, or else the index, cannot be learned, when that is news.
func (s *server) report(model string, err error) {
	if code := kserve.CodeOf(err); code == kserve.Unreachable || code == kserve.Canceled {
		return // the health check tells of that
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if err == nil {
		delete(s.faults, model)
	} else if !s.faults[model] {
		s.faults[model] = true
		slog.Warn("a Triton server does not describe its models", "pool", s.pool.Name(), "server", s.name, "model", model, "cause", err)
	}
}

// describe returns a new holder for each version that is ready.
func (s *server) describe(ctx context.Context, model string) (found []*holder, err error) {
	metadata, err := s.client.ModelMetadata(ctx, model, "")
	if err != nil {
		return nil, unlessAbsent(err)
	}
	versions := metadata.GetVersions()
	if len(versions) == 0 {
		versions = []string{""}
	}
	for _, version := range versions {
		h := &holder{server: s, version: version, labels: s.labelsFor(model)}
		if h.config, err = s.client.ModelConfig(ctx, model, version); err == nil {
			h.signature, h.members, err = s.signatureOf(ctx, h.config)
		}
		if err == nil {
			found = append(found, h)
		} else if err = unlessAbsent(err); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// unlessAbsent drops an error that says that the server does not have a model ready.
func unlessAbsent(err error) error {
	if code := kserve.CodeOf(err); code == kserve.NotFound || code == kserve.NotReady {
		return nil
	}
	return err
}
