package dag

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/dag/residency"
)

// With Options.Models, a set opens as usual, but a step that has a Footprint gets a stand-in, which loads the model
// when it is called. So plans still never change, and every caller of a plan loads on demand without knowing it.
// set_demand_model.go has the stand-in, set_demand_files.go its files, and set_demand_cache.go the caches in front of it.

// demandState is what a set has if its models are loaded on demand.
type demandState struct {
	manager *residency.Manager
	// models has the set's models, and previous those of the set that it replaces, until this one is open.
	models, previous map[*Metrics]*lazyModel
	// warm has the models that replace one which is loaded.
	warm []*demandedStep

	outdated     chan struct{}
	markOutdated func()

	// A load may outlast its callers, and must not outlast the set, whose other plans it may call.
	closing context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // orders additions to loads before stop
	loads   sync.WaitGroup
}

func newDemandState(options Options) *demandState {
	if options.Models == nil {
		return nil
	}
	d := &demandState{manager: options.Models, models: map[*Metrics]*lazyModel{}, outdated: make(chan struct{})}
	d.markOutdated = sync.OnceFunc(func() { close(d.outdated) })
	d.closing, d.stop = context.WithCancel(context.Background())
	if options.Previous != nil && options.Previous.demand != nil {
		d.previous = options.Previous.demand.models
	}
	return d
}

// beginLoad reports whether the set is still open. If so, it stays open until loads.Done is called.
func (d *demandState) beginLoad() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closing.Err() != nil {
		return false
	}
	d.loads.Add(1)
	return true
}

// endLoads cancels the loads that the set's callers have started, and waits for them.
func (d *demandState) endLoads() {
	d.mu.Lock()
	d.stop()
	d.mu.Unlock()
	d.loads.Wait()
}

// OnDemand returns the manager that loads the set's models on demand, or nil if they are loaded with the set.
func (s *Set) OnDemand() *residency.Manager {
	if s.demand == nil {
		return nil
	}
	return s.demand.manager
}

// Outdated returns a channel that is closed when a model cannot be loaded on demand, because its files have changed
// since the set was compiled. The channel is nil unless models are loaded on demand.
func (s *Set) Outdated() <-chan struct{} {
	if s.demand == nil {
		return nil
	}
	return s.demand.outdated
}

// loadsOnDemand reports whether a step gets a stand-in. One with a section has its model as a fallback for remote
// servers, which must be there at once.
func (s *Set) loadsOnDemand(n *node) bool {
	return s.demand != nil && n.Footprint != nil && s.sections[n.Kind] == nil
}

// addModel gives a step its stand-in. The model is that of the previous set, loaded or not, if it has not changed.
func (s *Set) addModel(ctx context.Context, p *Plan, n *node, old *resource) error {
	d := s.demand
	step := &demandedStep{plan: p, node: n}
	reusable := len(n.uses) == 0
	if before := d.previous[n.metrics]; before != nil && reusable && s.takeOver(old, n.identity, n.files) {
		before.Retry()
		step.model = before
		n.files = old.files
		s.reusable[n.metrics] = old
	} else {
		model, err := newLazyModel(ctx, d.manager, n, before)
		if err != nil {
			return err
		}
		step.model = model
		added := &resource{Closer: model, identity: n.identity, files: n.files}
		s.acquire(added)
		if reusable {
			s.reusable[n.metrics] = added
		}
		if before != nil && before.Status().State == residency.Loaded {
			d.warm = append(d.warm, step)
		}
	}
	d.models[n.metrics] = step.model
	n.loaded = step
	return nil
}

// finishOpening loads the models that replace loaded ones. So a reload leaves warm what was warm, and is refused if a
// model that serves would no longer load.
func (d *demandState) finishOpening(ctx context.Context) error {
	warm := d.warm
	d.warm = nil
	d.previous = nil
	d.manager.Measure()
	for _, step := range warm {
		if err := step.load(ctx); err != nil {
			return fmt.Errorf("%s: step %q: %w", step.node.At, step.node.Name, Reveal(err))
		}
	}
	for _, model := range d.models {
		status := model.Status()
		if _, tooLarge := errors.AsType[*residency.TooLargeError](status.Refusal); tooLarge {
			slog.WarnContext(ctx, "a model can never be loaded", "ensemble", status.Ensemble, "step", status.Step, "cause", status.Refusal)
		}
	}
	return nil
}

// demandedIn returns the stand-ins among some open steps.
func demandedIn(nodes []*node) (steps []*demandedStep) {
	for _, n := range nodes {
		if step, ok := n.loaded.(*demandedStep); ok {
			steps = append(steps, step)
		}
	}
	return steps
}

// modelsRunBy returns the stand-ins among some open steps and in the plans that those call, each once.
// A step that has a model's memory itself, as in a fused ensemble, does not call the plans that it uses.
func modelsRunBy(nodes []*node) (steps []*demandedStep) {
	for _, n := range nodes {
		own := demandedIn([]*node{n})
		steps = append(steps, own...)
		if own != nil && *n.Footprint != (Footprint{}) {
			continue
		}
		for _, used := range n.uses {
			for _, step := range used.models {
				if !slices.Contains(steps, step) {
					steps = append(steps, step)
				}
			}
		}
	}
	return steps
}

// holdStreamingModels wraps a step that runs on each response of a decoupled one. The models that the response has come
// through are in use until that step returns, so its own must not wait for them to be unloaded.
func holdStreamingModels(p *Plan, follower *node, step Step) Step {
	var held []*residency.Model
	for _, source := range p.order {
		at := slices.Index(source.followers, follower)
		if at < 0 {
			continue
		}
		for _, earlier := range modelsRunBy(append([]*node{source}, source.followers[:at]...)) {
			held = append(held, earlier.model.Model)
		}
	}
	return holdingStep{Step: step, held: held}
}

type holdingStep struct {
	Step
	held []*residency.Model
}

func (s holdingStep) Run(ctx context.Context, req *Request) ([]Row, error) {
	return s.Step.Run(residency.Holding(ctx, s.held...), req)
}

// Models returns the state of each model that an open plan loads on demand, also through other plans.
// A Refusal is in the words for a caller.
func (p *Plan) Models() []residency.Status {
	statuses := make([]residency.Status, len(p.models))
	for i, step := range p.models {
		statuses[i] = step.model.Status()
		statuses[i].Refusal = explainRefusal(statuses[i].Refusal)
	}
	return statuses
}

// Load loads the plan's Models one after another, as a request would, but with no pause after a failure.
func (p *Plan) Load(ctx context.Context) error {
	for _, step := range p.models {
		step.model.Retry()
		if err := step.load(ctx); err != nil {
			return step.node.wrapError(err)
		}
	}
	return nil
}

// Unload unloads the models of the plan's own steps, or with nested all its Models, once their calls have ended.
// It may be called after the set has closed.
func (p *Plan) Unload(ctx context.Context, nested bool) error {
	for _, step := range p.models {
		if !nested && step.plan != p {
			continue
		}
		if err := step.model.Unload(ctx); err != nil {
			return err
		}
	}
	return nil
}
