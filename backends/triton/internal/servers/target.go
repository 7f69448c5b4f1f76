package servers

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Target is a model of a pool, with the signature that most of its servers had when it was first found there.
// A server whose model cannot stand in for that signature is not used.
type Target struct {
	pool    *Pool
	model   string
	version string
	view    atomic.Pointer[View]
	mu      sync.Mutex // lets one caller at a time make the next view
}

// Target returns a target for a model that the pool watches.
// An empty version stands for the newest that some server has ready.
func (p *Pool) Target(model, version string) *Target {
	return &Target{pool: p, model: model, version: version}
}

// Model returns the model's name.
func (t *Target) Model() string { return t.model }

// View is a target at one moment. It is never changed.
type View struct {
	// Signature is nil until the model is first found, and the same from then on.
	Signature *Signature
	// Config is the model's config on one of the servers.
	Config *pb.ModelConfig
	// MaxRows is the smallest max_batch_size among the servers.
	MaxRows int
	// Servers counts the servers that take calls, and Instances the calls that they run at once.
	Servers, Instances int
	// Version names what answers, with its config and an ensemble's members, or what last did if no server is left.
	// It is empty before any server has had the model, and while the servers disagree on the members' versions.
	Version string
	// Budget is the model's, for every call that repeats another. It is nil unless the view is Ready.
	Budget *retry.Budget

	catalog    *catalog   // what the view was made from
	compatible []*replica // of every version, if they can stand in for Signature
	newest     []*replica // the compatible replicas of the newest version, which get the calls
	needsGRPC  bool       // some server has the model, but on a protocol that cannot carry its answers
}

// Ready reports whether some server takes calls.
func (v *View) Ready() bool { return v.Servers > 0 }

// View returns what is known now.
func (t *Target) View() *View {
	if view := t.view.Load(); view != nil && view.catalog == t.pool.catalog.Load() {
		return view
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	view := t.nextView()
	t.view.Store(view)
	return view
}

func (t *Target) nextView() *View {
	view := &View{catalog: t.pool.catalog.Load()}
	if previous := t.view.Load(); previous != nil {
		view.Signature = previous.Signature
		view.Version = previous.Version
	}
	replicas := view.catalog.replicas[t.model]
	if t.version != "" {
		replicas = slices.DeleteFunc(slices.Clone(replicas), func(r *replica) bool { return r.version != t.version })
	}
	if view.Signature == nil {
		view.Signature = commonestSignature(ofNewestVersion(replicas))
	}

	for _, r := range replicas {
		if !r.callable() {
			view.needsGRPC = true
		} else if t.accepts(r, view.Signature) {
			view.compatible = append(view.compatible, r)
		}
	}

	view.newest = ofNewestVersion(view.compatible)
	view.Servers = len(view.newest)
	for _, r := range view.newest {
		if rows := int(r.config.GetMaxBatchSize()); view.Config == nil || rows < view.MaxRows {
			view.Config = r.config
			view.MaxRows = rows
		}
		view.Instances += r.instances()
	}
	if view.Ready() {
		view.Version = versionOf(view.newest)
		view.Budget = view.newest[0].Budget()
	}
	return view
}

// accepts reports whether a replica can stand in for a signature, and logs the first time that it cannot.
func (t *Target) accepts(r *replica, want *Signature) bool {
	difference := r.signature.difference(want)
	if difference != "" && !r.mismatched.Swap(true) {
		slog.Warn("a Triton server's model has another signature, and is not used in its place",
			"pool", t.pool.Name(), "server", r.server.Name(), "model", t.model, "version", r.version, "difference", difference)
	}
	return difference == ""
}

// ofNewestVersion takes replicas that are sorted from the newest version.
func ofNewestVersion(replicas []*replica) []*replica {
	if older := slices.IndexFunc(replicas, func(r *replica) bool { return r.version != replicas[0].version }); older >= 0 {
		return replicas[:older]
	}
	return replicas
}

// commonestSignature returns the signature that most replicas can serve. In a tie, the first in the config's order wins.
func commonestSignature(replicas []*replica) *Signature {
	var best *Signature
	bestCount := 0
	for _, candidate := range replicas {
		count := 0
		for _, r := range replicas {
			if r.signature.difference(candidate.signature) == "" {
				count++
			}
		}
		if count > bestCount {
			best = candidate.signature
			bestCount = count
		}
		if bestCount == len(replicas) {
			break
		}
	}
	return best
}

// OnReady has ready called once the target is ready. The callback must not block, or use the pool.
func (t *Target) OnReady(ready func()) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.pool.waiters[t] = ready
	t.pool.wakeWaiters()
}

// Unavailable returns the error for a call that no server can take, and has the servers asked for their models soon.
func (t *Target) Unavailable() error {
	for _, s := range t.pool.servers.Servers() {
		s.RefreshSoon()
	}
	if view := t.View(); view.needsGRPC && !view.Ready() {
		return dag.Errorf(dag.Unavailable, "model %.80q is decoupled, so it needs gRPC, and only servers on HTTP have it ready", t.model)
	}
	if t.version != "" {
		return dag.Errorf(dag.Unavailable, "no server has version %.80s of model %.80q ready", t.version, t.model)
	}
	return dag.Errorf(dag.Unavailable, "no server has model %.80q ready", t.model)
}
