package pool

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag/retry"
)

const (
	// failuresToEject is how many calls in a row a replica may fail that another then answers.
	failuresToEject = 5
	// maxEjectionFactor bounds the factor by which a repeated ejection is longer than the first.
	maxEjectionFactor = 10
	// minWeight is the weight at the beginning of a slow start.
	minWeight = 0.1
)

var clockOrigin = time.Now()

// now reads a monotonic clock whose values fit an atomic. It never returns zero.
func now() int64 { return int64(time.Since(clockOrigin)) + 1 }

// Replica is one version of one model on one server: what is picked for a call, and what is ejected.
// A backend embeds a *Replica in a type of its own, which is then a Member.
type Replica struct {
	server *Server
	labels labels
	model  *model

	calls      atomic.Int64 // under way
	unanswered atomic.Int64 // those of them that have had no chunk
	beganAt    atomic.Int64 // the latest call
	answeredAt atomic.Int64 // zero before the first answer
	// silentSince is when the unanswered calls began to wait for the replica's next answer.
	silentSince atomic.Int64
	latency     latency
	stalls      stallRecord
	refusals    refusalRecord

	// suspect says that the server denied having the model, and has not been refreshed since.
	suspect atomic.Bool
	// startsAt is when the slow start began, or will begin after an ejection. It is zero if there never was one.
	startsAt  atomic.Int64
	failures  atomic.Int64 // in a row
	ejections atomic.Int64 // without a long good spell between them
}

// model is what the replicas of one model share.
type model struct {
	budget *retry.Budget
	// apart holds a token during a retry after a SharedError, so that calls which failed together do not meet again.
	apart chan struct{}
}

// Member is a pointer to a struct that embeds *Replica.
type Member interface {
	comparable
	base() *Replica
}

func (r *Replica) base() *Replica { return r }

// NewReplica returns a replica on the server. The model's name and version become labels of metrics,
// so they must come from the server or the config, and never from a caller.
func (s *Server) NewReplica(name, version string) *Replica {
	shared, _ := s.pool.models.LoadOrStore(name, &model{budget: retry.NewBudget(), apart: make(chan struct{}, 1)})
	return &Replica{server: s, labels: newLabels(s, name, version), model: shared.(*model)}
}

// Budget returns the model's budget for retries and hedges. The backend credits it, since only that knows a call's rows.
func (r *Replica) Budget() *retry.Budget { return r.model.budget }

// Enter is called when a new replica is about to get calls. It begins a slow start if the server has been away.
func (r *Replica) Enter() {
	if r.server.late.Load() {
		r.startsAt.Store(now())
	}
}

// Confirm says that a refresh has found the model still there, whatever a failed call suggested.
func (r *Replica) Confirm() { r.suspect.Store(false) }

// Healthy reports whether the replica gets a share of the calls. Otherwise it is only a last resort.
func (r *Replica) Healthy() bool { return r.weight(now()) > 0 }

// State returns "ejected", "starting" during a slow start, or "ready".
func (r *Replica) State() string {
	at := now()
	startsAt := r.startsAt.Load()
	switch {
	case at < startsAt || r.stalls.passedOver():
		return "ejected"
	case startsAt != 0 && at-startsAt < int64(r.server.pool.options.SlowStart):
		return "starting"
	default:
		return "ready"
	}
}

// weight returns the part of its full share that the replica gets at a time, from 0 to 1.
func (r *Replica) weight(at int64) float64 {
	if r.stalls.passedOver() {
		return 0
	}
	return r.startWeight(at)
}

// startWeight is the weight that the replica has apart from its stalls.
func (r *Replica) startWeight(at int64) float64 {
	startsAt := r.startsAt.Load()
	if r.suspect.Load() || r.server.suspect.Load() || at < startsAt {
		return 0
	}
	if startsAt == 0 {
		return 1
	}
	progress := float64(at-startsAt) / float64(r.server.pool.options.SlowStart)
	return min(1, minWeight+(1-minWeight)*progress)
}

// recordAnswer takes note of the answer, or its first chunk, to a call that began at a time.
func (r *Replica) recordAnswer(began, at int64) {
	r.latency.observe(at, at-began)
	r.refusals.inARow.Store(0)
	if r.stalls.clear(began) {
		p := r.server.pool
		slog.Info(p.telemetry.subject+" answers again", "pool", p.options.Name, "server", r.server.name, "model", r.labels.model)
	}
}

// recordFailure counts a call that failed here and then succeeded elsewhere. Since no other failure counts, the last
// replica is never ejected.
func (r *Replica) recordFailure() {
	r.refusals.confirmed.Store(false)
	if r.failures.Add(1) == failuresToEject {
		r.eject()
	}
}

func (r *Replica) eject() {
	p := r.server.pool
	at := now()
	if at-r.startsAt.Load() > int64(maxEjectionFactor*p.options.EjectFor) {
		r.ejections.Store(0)
	}
	length := p.options.EjectFor * time.Duration(min(r.ejections.Add(1), maxEjectionFactor))
	r.startsAt.Store(at + int64(length))
	r.failures.Store(0)
	r.reportEjection("fails calls that others answer, and is ejected", "for", length)
}

func (r *Replica) reportEjection(why string, details ...any) {
	p := r.server.pool
	p.telemetry.ejections.Add(context.Background(), 1, r.labels.with())
	names := []any{"pool", p.options.Name, "server", r.server.name, "model", r.labels.model}
	slog.Warn(p.telemetry.subject+" "+why, append(names, details...)...)
}
