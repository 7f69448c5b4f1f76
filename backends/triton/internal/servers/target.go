package servers

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Target is a model of a pool, with the signature that most of its servers had when it was first found there.
// A server whose model cannot stand in for that is not used.
type Target struct {
	pool           *Pool
	model, version string
	view           atomic.Pointer[View]
	mu             sync.Mutex // lets one caller make the next view
}

// Target returns one for a model that the pool watches. With no version, it is the newest that some server has ready.
func (p *Pool) Target(model, version string) *Target {
	return &Target{pool: p, model: model, version: version}
}

// Model returns the model's name.
func (t *Target) Model() string { return t.model }

// View is a target at one moment.
type View struct {
	// Signature is nil until the model is first found, and the same from then on.
	Signature *Signature
	// Config is that of one of the servers.
	Config *pb.ModelConfig
	// MaxRows is the smallest max_batch_size among the servers.
	MaxRows int
	// Servers counts those that take calls, and Instances the calls that they run at once.
	Servers, Instances int
	// Version names what answers, with its config and an ensemble's members, or what last did if no server is left.
	// It is empty before any server has had the model, and while they disagree on the members' versions.
	Version string

	// unreached says that a server has the model, over a protocol that cannot carry its answers.
	unreached bool

	of *snapshot
	// fitting has the holders of all versions that would do, and holders those of the newest among them.
	fitting, holders []*holder
}

// Ready reports whether some server takes calls.
func (v *View) Ready() bool { return v.Servers > 0 }

// View returns what is known now.
func (t *Target) View() *View {
	if v := t.view.Load(); v != nil && v.of == t.pool.snapshot.Load() {
		return v
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	v := &View{of: t.pool.snapshot.Load()}
	if old := t.view.Load(); old != nil {
		v.Signature = old.Signature
		v.Version = old.Version
	}
	all := slices.DeleteFunc(slices.Clone(v.of.holders[t.model]), func(h *holder) bool { return t.version != "" && h.version != t.version })
	if v.Signature == nil {
		v.Signature = commonest(newest(all))
	}
	for _, h := range all {
		if !h.callable() {
			v.unreached = true
		} else if reason := h.signature.lacks(v.Signature); reason == "" {
			v.fitting = append(v.fitting, h)
		} else if !h.refused.Swap(true) {
			slog.Warn("a Triton server's model has another signature, and is not used in its place", "pool", t.pool.Name(),
				"server", h.server.name, "model", t.model, "version", h.version, "difference", reason)
		}
	}
	v.holders = newest(v.fitting)
	for _, h := range v.holders {
		if rows := int(h.config.GetMaxBatchSize()); v.Config == nil || rows < v.MaxRows {
			v.Config = h.config
			v.MaxRows = rows
		}
		v.Servers = v.Servers + 1
		v.Instances = v.Instances + h.instances()
	}
	if v.Ready() {
		v.Version = versionOf(v.holders)
	}
	t.view.Store(v)
	return v
}

func newest(holders []*holder) []*holder {
	if older := slices.IndexFunc(holders, func(h *holder) bool { return h.version != holders[0].version }); older >= 0 {
		return holders[:older]
	}
	return holders
}

// commonest returns the signature that most holders can serve. Of several, it is the first in the config's order.
func commonest(holders []*holder) (best *Signature) {
	most := 0
	for _, candidate := range holders {
		count := 0
		for _, h := range holders {
			if h.signature.lacks(candidate.signature) == "" {
				count++
			}
		}
		if count > most {
			best = candidate.signature
			most = count
		}
		if most == len(holders) {
			break
		}
	}
	return best
}

// Await has come called once the target is ready. It must not block, or use the pool.
func (t *Target) Await(come func()) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.pool.awaited[t] = come
	t.pool.wake()
}

// Unavailable returns the error for a call that no server can take, and has the servers looked at again soon.
func (t *Target) Unavailable() error {
	for _, s := range t.pool.snapshot.Load().servers {
		signal(s.relearn)
	}
	if v := t.View(); v.unreached && !v.Ready() {
		return dag.Errorf(dag.Unavailable, "model %.80q is decoupled, so it needs gRPC, and only servers on HTTP have it ready", t.model)
	}
	if t.version != "" {
		return dag.Errorf(dag.Unavailable, "no server has version %.80s of model %.80q ready", t.version, t.model)
	}
	return dag.Errorf(dag.Unavailable, "no server has model %.80q ready", t.model)
}
