// Package triton runs models on pools of remote Triton servers.
package triton

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve"
)

// Kind returns the step kind triton. A fallback runs its file with the kind onnx.
func Kind(onnx dag.Kind) dag.Kind {
	return dag.Kind{
		Name: remote.Kind,
		Doc: "Runs a model on a pool of Triton servers. Its inputs and outputs are the model's, learned from the servers, " +
			"without the batch axis. `dims: [1]` is a scalar. `token_type_ids` is zero when it is not wired. " +
			"[Triton servers](triton.md) describes pools, failover, streaming and sequences.",
		New:     func() dag.Config { return &config{MaxBatchTokens: 16384, MaxQueue: 4096, Batch: true, onnx: onnx} },
		Section: func() dag.Section { return &pools{} },
	}
}

type config struct {
	Pool           string                   `key:"pool" doc:"The pool, under the top-level key triton. It may be left out if there is only one."`
	Model          string                   `key:"model,required" doc:"The model's name on the servers."`
	Version        string                   `key:"version" doc:"The model's version. The default is the newest that some server has ready."`
	Split          []share                  `key:"split" doc:"Divides requests by weight among versions, models or pools, as in [{version: 1, weight: 9}, {version: 2, weight: 1}]."`
	Fallback       *fallbackConfig          `key:"fallback" doc:"What answers when no server can: {pool: NAME}, {onnx: FILE} or {ensemble: NAME}."`
	Parameters     dag.Map[json.RawMessage] `key:"parameters" doc:"Parameters for every call. A request may replace only those that forward lists. One that names an input of the model becomes that tensor."`
	Forward        *[]string                `key:"forward" doc:"The parameters of a request that are passed to the model. The default is all that the step does not fix."`
	Hedge          time.Duration            `key:"hedge" doc:"Asks a second server too when a call takes longer than this. Only for a model that may run twice."`
	Bytes          []string                 `key:"bytes" doc:"The BYTES outputs that are not text."`
	Trim           dag.Map[[]int]           `key:"trim" doc:"For an output, the axis of a row that has an element for each token, from which padding is cut. [] says that it has none."`
	Batch          bool                     `key:"batch" doc:"false gives the model one row at a time."`
	MaxBatchSize   int                      `key:"max_batch_size" min:"1" doc:"The most rows in one call, if fewer than the model takes."`
	MaxBatchTokens int                      `key:"max_batch_tokens" min:"1" doc:"The most tokens in one call, with padding. For other data, each 2 KiB counts as a token. A longer row runs alone."`
	MaxQueue       int                      `key:"max_queue" min:"1" doc:"The number of waiting rows at which a new request gets a 429."`
	Concurrency    int                      `key:"concurrency" min:"1" max:"4096" doc:"The calls under way for each server. The default is 2 for each instance of the model, 8 if it takes one row at a time, or 256 if it is decoupled."`
	onnx           dag.Kind
}

// destination names a model where it is not the step's own.
type destination struct {
	Pool    string `key:"pool" doc:"The pool, if not the step's."`
	Model   string `key:"model" doc:"The model, if not the step's."`
	Version string `key:"version" doc:"The version, if not the step's."`
}

type share struct {
	destination
	Weight float64 `key:"weight,required" min:"0" max:"1000000" doc:"Its share of the requests, against the sum of the weights."`
}

func (c *config) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	s := &step{config: c, name: site.Name}
	var errs []error
	add := func(key string, to destination, weight float64) {
		r, err := s.addRoute(ctx, site, key, to)
		errs = append(errs, err)
		if err == nil {
			r.weight = weight
			s.weights += weight
		}
	}
	if len(c.Split) == 0 {
		add("", destination{}, 1)
	}
	for _, share := range c.Split {
		if share.Weight > 0 {
			add("split", share.destination, share.Weight)
		}
	}
	if len(errs) == 0 {
		return dag.Signature{}, dag.KeyErrorf("split", "every weight is 0")
	}
	errs = append(errs, s.readDefaults())
	if s.Hedge > 0 && site.Pure != nil && !*site.Pure {
		errs = append(errs, dag.KeyErrorf("hedge", "the step is not pure, so no call may run twice"))
	}
	if c.Fallback != nil {
		var err error
		s.local, err = c.Fallback.local(ctx, site, c.onnx)
		if err == nil && s.local == nil {
			add("fallback", c.Fallback.destination, 0)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return dag.Signature{}, err
	}
	return s.signature()
}

// addRoute looks for a model. That no server has it ready is no fault, unless they all say that they never could.
func (s *step) addRoute(ctx context.Context, site *dag.Site, key string, to destination) (*route, error) {
	model := cmp.Or(to.Model, s.Model)
	version := to.Version
	if model == s.Model {
		version = cmp.Or(version, s.config.Version)
	}
	if version == "-1" { // as Triton's ensembles spell the newest
		version = ""
	} else if n, err := strconv.ParseUint(version, 10, 63); version != "" && (err != nil || strconv.FormatUint(n, 10) != version) {
		return nil, dag.KeyErrorf(cmp.Or(key, "version"), "expected a version such as 1, but got %q", version)
	}
	all, _ := site.Section.(*pools)
	pool, err := cmp.Or(all, &pools{}).named(cmp.Or(to.Pool, s.Pool))
	if err != nil {
		return nil, dag.KeyErrorf(cmp.Or(key, "pool"), "%w", err)
	}
	pool.Watch(ctx, model)
	r := &route{Target: pool.Target(model, version), step: s, pool: pool, version: version}
	if known := r.View().Signature; known != nil && known.Decoupled && !pool.Streams() {
		return nil, dag.KeyErrorf(cmp.Or(key, "model"), "%q is decoupled, so it needs gRPC, and pool %q has no grpc:// server", model, pool.Name())
	}
	if !r.View().Ready() && (s.Fallback == nil || key == "fallback") {
		if known := pool.Repository(ctx); known != nil && !slices.Contains(known, model) {
			return nil, dag.KeyErrorf(cmp.Or(key, "model"), "no server of pool %q has model %q: %s", pool.Name(), model, suggest.Hint(model, known))
		}
	}
	r.name = fmt.Sprintf("model %q in pool %q", model, pool.Name())
	if version != "" {
		r.name = "version " + version + " of " + r.name
	}
	if key == "split" && !r.View().Ready() {
		slog.Warn("a share of a split has no server, so the others get its rows", "step", s.name, "pool", pool.Name(), "model", model, "version", version)
	}
	s.routes = append(s.routes, r)
	return r, nil
}

// signature takes the step's ports from its local fallback, so that they are the same whether or not a server is
// there at the start, or else from the first model that is found.
func (s *step) signature() (dag.Signature, error) {
	var found *servers.Signature
	for _, r := range s.routes {
		found = cmp.Or(found, r.View().Signature)
	}
	switch {
	case s.local != nil:
		s.inputs = s.local.Inputs
		s.outputs = s.local.Outputs
	case found == nil:
		known := make(chan struct{})
		come := sync.OnceFunc(func() { close(known) })
		for _, r := range s.routes {
			r.Await(come)
		}
		return dag.Signature{}, dag.Deferred(s.routes[0].Unavailable(), known)
	default:
		s.inputs, s.outputs = s.ports(found)
	}
	signature := dag.Signature{Inputs: s.inputs, Outputs: s.outputs, Traits: dag.Traits{IsRandom: s.samples}, Bind: s.bind, Open: s.open}
	s.describeRoutes(&signature)
	signature.Traits.AnyParameters = s.Forward == nil
	if s.Forward != nil {
		signature.Traits.Parameters = slices.Clone(*s.Forward)
	}
	if local := s.local; local != nil { // its answers are never cached, so whether it samples does not matter
		signature.Traits.Impure = local.Traits.Impure
		signature.Flow = local.Flow
		signature.Traits.Streams = local.Traits.Streams
		signature.Traits.Decoupled = local.Traits.Decoupled
		signature.Traits.Parameters = append(signature.Traits.Parameters, local.Traits.Parameters...)
		signature.Traits.AnyParameters = signature.Traits.AnyParameters || local.Traits.AnyParameters
		signature.Traits.CallsAny = local.Traits.CallsAny
		signature.Hooks.ReadsMarks = local.Hooks.ReadsMarks
	}
	for _, r := range s.routes {
		if model := r.View().Signature; model != nil && model.Decoupled { // nothing tells whether it samples
			signature.Traits.Streams = true
			signature.Traits.Decoupled = true
			signature.Traits.Impure = true
		}
	}
	if found == nil {
		return signature, nil
	}
	s.stateful = found.Stateful
	if s.stateful {
		// A request that was sliced would start its sequence once for each slice.
		signature.Traits.Impure = true
		signature.Flow = dag.AcrossRows
		signature.Traits.Parameters = append(signature.Traits.Parameters, kserve.SequenceID, kserve.SequenceStart, kserve.SequenceEnd)
	}
	return signature, s.suits(found)
}

// describeRoutes tells the cache which servers answer, and that their models may change unseen.
func (s *step) describeRoutes(signature *dag.Signature) {
	first := s.routes[0]
	signature.Caching.Salt = first.pool.Identity() // only its answers are cached
	signature.Caching.Recheck = first.pool.Refresh()
	signature.Traits.SplitsTraffic = slices.ContainsFunc(s.routes, func(r *route) bool {
		return r.weight > 0 && (r.Model() != first.Model() || r.version != first.version)
	})
}

// suits checks the step's keys against a model.
func (s *step) suits(model *servers.Signature) error {
	var errs []error
	if model.Decoupled && s.Hedge > 0 {
		errs = append(errs, dag.KeyErrorf("hedge", "model %q is decoupled, so its answer comes from one server as it is made", s.Model))
	}
	if model.Decoupled && len(s.Trim) > 0 {
		errs = append(errs, dag.KeyErrorf("trim", "model %q is decoupled, so its responses are passed on as they are", s.Model))
	}
	if model.Stateful && s.Hedge > 0 {
		errs = append(errs, dag.KeyErrorf("hedge", "model %q keeps state for each sequence, so no call may run twice", s.Model))
	}
	if model.Stateful && s.Fallback != nil {
		errs = append(errs, dag.KeyErrorf("fallback", "model %q keeps state for each sequence, which a fallback would not have", s.Model))
	}
	var names []string
	for _, out := range model.Outputs {
		names = append(names, out.Name)
	}
	for _, name := range s.Bytes {
		if at := slices.Index(names, name); at < 0 {
			errs = append(errs, dag.KeyErrorf("bytes", "%s", suggest.Unknown("output", name, names)))
		} else if t := model.Outputs[at].Type; !t.DType.IsText() {
			errs = append(errs, dag.KeyErrorf("bytes", "output %q is %s, and not BYTES", name, t.DType))
		}
	}
	for _, entry := range s.Trim {
		if !slices.Contains(names, entry.Key) {
			errs = append(errs, dag.KeyErrorf("trim", "%s", suggest.Unknown("output", entry.Key, names)))
		}
	}
	return errors.Join(errs...)
}

// bind fits each model that is known to what the step is wired to. The others are fitted when they come.
func (s *step) bind(given []dag.Port) (_ []dag.Port, err error) {
	s.given = given
	if s.local == nil {
		s.outputs = nil
	} else if s.local.Bind != nil {
		s.outputs, err = s.local.Bind(given)
		if err != nil {
			return nil, dag.KeyErrorf("fallback", "%w", err)
		}
	}
	for i, r := range s.routes {
		model := r.View().Signature
		if model == nil {
			continue
		}
		fit, err := s.fit(model, false)
		if err != nil && (i > 0 || s.local != nil) {
			err = fmt.Errorf("model %q and the step's other models must be able to stand in for each other: %w", r.Model(), err)
		}
		if err != nil {
			return nil, err
		}
		if s.outputs == nil {
			s.outputs = fit.ports
		}
	}
	return s.outputs, nil
}
