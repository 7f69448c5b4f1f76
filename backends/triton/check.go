package triton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve"
)

// Check implements dag.Config. It asks the servers for the step's models.
func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	s := &step{config: c, name: site.Name}
	var errs []error
	if len(c.Split) == 0 {
		errs = append(errs, s.addRoute(ctx, site, "", share{Weight: 1}))
	} else if !slices.ContainsFunc(c.Split, func(entry share) bool { return entry.Weight > 0 }) {
		return dag.Signature{}, dag.KeyErrorf("split", "every weight is 0")
	}
	for _, entry := range c.Split {
		if entry.Weight > 0 {
			errs = append(errs, s.addRoute(ctx, site, "split", entry))
		}
	}

	errs = append(errs, s.readDefaults())
	if s.Hedge > 0 && site.Pure != nil && !*site.Pure {
		errs = append(errs, dag.KeyErrorf("hedge", "the step is not pure, so no call may run twice"))
	}
	if c.Fallback != nil {
		errs = append(errs, s.addFallback(ctx, site))
	}
	if err := errors.Join(errs...); err != nil {
		return dag.Signature{}, err
	}
	return s.signature()
}

func (s *step) addFallback(ctx context.Context, site *dag.Site) (err error) {
	s.localFallback, err = s.Fallback.checkLocal(ctx, site, s.onnx)
	if err != nil || s.localFallback != nil {
		return err
	}
	return s.addRoute(ctx, site, "fallback", share{destination: s.Fallback.destination})
}

// addRoute looks for a model on its pool. key is "split" or "fallback" if the model is named under that key, and
// empty for the step's own model.
func (s *step) addRoute(ctx context.Context, site *dag.Site, key string, to share) error {
	model := cmp.Or(to.Model, s.Model)
	version := to.Version
	if model == s.Model {
		version = cmp.Or(version, s.config.Version)
	}
	if version == "-1" { // as Triton's ensembles spell the newest
		version = ""
	}
	if version != "" && !isVersion(version) {
		return dag.KeyErrorf(cmp.Or(key, "version"), "expected a version such as 1, but got %q", version)
	}
	pool, err := findPool(site, cmp.Or(to.Pool, s.Pool))
	if err != nil {
		return dag.KeyErrorf(cmp.Or(key, "pool"), "%w", err)
	}

	pool.Watch(ctx, model)
	r := &route{
		Target:      pool.Target(model, version),
		step:        s,
		pool:        pool,
		version:     version,
		name:        routeName(pool.Name(), model, version),
		weight:      to.Weight,
		dispatchers: map[dispatcherKey]*dispatcher{},
	}
	hasFallback := s.Fallback != nil && key != "fallback"
	if err := r.checkModel(ctx, hasFallback); err != nil {
		return dag.KeyErrorf(cmp.Or(key, "model"), "%w", err)
	}
	if key == "split" && !r.View().Ready() {
		slog.Warn("a share of a split has no server, so the others get its rows",
			"step", s.name, "pool", pool.Name(), "model", model, "version", version)
	}
	s.routes = append(s.routes, r)
	s.totalWeight += r.weight
	return nil
}

// isVersion reports whether a text is a number, written as Triton writes it.
func isVersion(text string) bool {
	number, err := strconv.ParseUint(text, 10, 63)
	return err == nil && strconv.FormatUint(number, 10) == text
}

func routeName(pool, model, version string) string {
	name := fmt.Sprintf("model %q in pool %q", model, pool)
	if version != "" {
		return "version " + version + " of " + name
	}
	return name
}

// checkModel refuses a model that the pool could never run. A model that is merely not ready is no fault.
func (r *route) checkModel(ctx context.Context, hasFallback bool) error {
	view := r.View()
	if view.Signature != nil && view.Signature.Decoupled && !r.pool.HasGRPC() {
		return fmt.Errorf("%q is decoupled, so it needs gRPC, and pool %q has no grpc:// server", r.Model(), r.pool.Name())
	}
	if view.Ready() || hasFallback {
		return nil
	}
	if known := r.pool.Repository(ctx); known != nil && !slices.Contains(known, r.Model()) {
		return fmt.Errorf("no server of pool %q has model %q: %s", r.pool.Name(), r.Model(), suggest.Hint(r.Model(), known))
	}
	return nil
}

// signature takes the step's ports from its local fallback, so that they are the same whether or not a server is
// there at the start, or else from the first model that is found.
func (s *step) signature() (dag.Signature, error) {
	var model *servers.Signature
	for _, r := range s.routes {
		model = cmp.Or(model, r.View().Signature)
	}
	switch {
	case s.localFallback != nil:
		s.inputs = s.localFallback.Inputs
		s.outputs = s.localFallback.Outputs
	case model != nil:
		s.inputs, s.outputs = s.portsOf(model)
	default:
		return dag.Signature{}, s.deferUntilReady()
	}
	s.stateful = model != nil && model.Stateful

	// Only the first route's answers are cached. The cache learns which servers give them, and that their models may
	// change unseen.
	firstPool := s.routes[0].pool
	signature := dag.Signature{
		Inputs:  s.inputs,
		Outputs: s.outputs,
		Traits:  s.traits(),
		Caching: dag.Caching{Salt: firstPool.Identity(), Recheck: firstPool.RefreshInterval()},
		Bind:    s.bind,
		Open:    func(context.Context) (dag.Step, error) { return s, nil },
	}
	if s.localFallback != nil {
		signature = s.withLocalFallback(signature)
	}
	if s.stateful {
		signature.Flow = dag.AcrossRows // a request that was sliced would start its sequence once for each slice
	}
	if model == nil {
		return signature, nil
	}
	return signature, s.checkKeys(model)
}

// deferUntilReady returns the error that has the step checked again once one of its models is ready.
func (s *step) deferUntilReady() error {
	ready := make(chan struct{})
	closeReady := sync.OnceFunc(func() { close(ready) })
	for _, r := range s.routes {
		r.OnReady(closeReady)
	}
	return dag.Deferred(s.routes[0].Unavailable(), ready)
}

// traits returns the step's own traits, without those of a local fallback.
func (s *step) traits() dag.Traits {
	traits := dag.Traits{IsRandom: s.isRandom, AnyParameters: s.Forward == nil}
	if s.Forward != nil {
		traits.Parameters = slices.Clone(*s.Forward)
	}
	if s.stateful {
		traits.Impure = true
		traits.Parameters = append(traits.Parameters, kserve.SequenceID, kserve.SequenceStart, kserve.SequenceEnd)
	}

	first := s.routes[0]
	for _, r := range s.routes {
		if model := r.View().Signature; model != nil && model.Decoupled {
			traits.Streams = true
			traits.Decoupled = true
			traits.Impure = true // nothing tells whether the model samples
		}
		sameModel := r.Model() == first.Model() && r.version == first.version
		if !sameModel && !r.isFallback() {
			traits.SplitsTraffic = true
		}
	}
	return traits
}

// checkKeys checks the step's keys against a model.
func (s *step) checkKeys(model *servers.Signature) error {
	var errs []error
	refuse := func(key, format string) { errs = append(errs, dag.KeyErrorf(key, format, s.Model)) }
	if model.Decoupled && s.Hedge > 0 {
		refuse("hedge", "model %q is decoupled, so its answer comes from one server as it is made")
	}
	if model.Decoupled && len(s.Trim) > 0 {
		refuse("trim", "model %q is decoupled, so its responses are passed on as they are")
	}
	if model.Stateful && s.Hedge > 0 {
		refuse("hedge", "model %q keeps state for each sequence, so no call may run twice")
	}
	if model.Stateful && s.Fallback != nil {
		refuse("fallback", "model %q keeps state for each sequence, which a fallback would not have")
	}
	return errors.Join(append(errs, s.checkOutputNames(model.Outputs)...)...)
}

// checkOutputNames checks the outputs that the keys bytes and trim name.
func (c *config) checkOutputNames(outputs []servers.Tensor) (errs []error) {
	var names []string
	for _, output := range outputs {
		names = append(names, output.Name)
	}
	for _, name := range c.Bytes {
		if at := slices.Index(names, name); at < 0 {
			errs = append(errs, dag.KeyErrorf("bytes", "%s", suggest.Unknown("output", name, names)))
		} else if dtype := outputs[at].Type.DType; !dtype.IsText() {
			errs = append(errs, dag.KeyErrorf("bytes", "output %q is %s, and not BYTES", name, dtype))
		}
	}
	for _, entry := range c.Trim {
		if !slices.Contains(names, entry.Key) {
			errs = append(errs, dag.KeyErrorf("trim", "%s", suggest.Unknown("output", entry.Key, names)))
		}
	}
	return errs
}

// bind is the signature's Bind. It checks each model that is known against what the step is wired to, and returns the
// outputs of the local fallback or else of the first model. The other models are checked when they come.
func (s *step) bind(wired []dag.Port) (_ []dag.Port, err error) {
	s.wired = wired
	s.outputs = nil
	if s.localFallback != nil {
		s.outputs, err = s.localFallback.BoundOutputs(wired)
		if err != nil {
			return nil, dag.KeyErrorf("fallback", "%w", err)
		}
	}

	for i, r := range s.routes {
		model := r.View().Signature
		if model == nil {
			continue
		}
		bound, err := newBinding(s, model, false)
		if err != nil {
			if i == 0 && s.localFallback == nil {
				return nil, err
			}
			return nil, fmt.Errorf("model %q and the step's other models must be able to stand in for each other: %w", r.Model(), err)
		}
		if s.outputs == nil {
			s.outputs = bound.ports
		}
	}
	return s.outputs, nil
}
