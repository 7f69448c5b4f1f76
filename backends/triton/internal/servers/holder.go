package servers

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	// strikesToEject is how many calls in a row a holder may fail that another then answers.
	strikesToEject = 5
	// mostEjections bounds the factor by which a repeated ejection is longer.
	mostEjections = 10
	leastWeight   = 0.1
)

var origin = time.Now()

// now is a steady clock that fits an atomic. It is never zero.
func now() int64 { return int64(time.Since(origin)) + 1 }

// holder is one version of one model on one server.
type holder struct {
	server    *server
	version   string
	config    *pb.ModelConfig
	signature *Signature
	// members names the versions that run within a Triton ensemble.
	members string
	// configs is a digest of its config and of those of its members.
	configs string
	labels  labels

	// doubted says that the server denied having the model, and has not been asked about it since.
	doubted atomic.Bool
	// since is when it began its slow start, or will after an ejection. It is zero if it never had one.
	since              atomic.Int64
	strikes, ejections atomic.Int64
	refused            atomic.Bool // for its signature, which has been logged
}

// weight is the holder's share of its due calls: zero while it is only a last resort.
func (h *holder) weight(at int64) float64 {
	switch since := h.since.Load(); {
	case h.doubted.Load() || h.server.doubted.Load() || at < since:
		return 0
	case since == 0:
		return 1
	default:
		return min(1, leastWeight+(1-leastWeight)*float64(at-since)/float64(h.server.pool.options.SlowStart))
	}
}

// strike counts a call that failed here and then succeeded elsewhere, or that hung here while another holder was
// in use. So the last server is never ejected.
func (h *holder) strike() {
	if h.strikes.Add(1) != strikesToEject {
		return
	}
	at := now()
	length := h.server.pool.options.EjectFor
	if at-h.since.Load() > int64(mostEjections*length) {
		h.ejections.Store(0)
	}
	length *= time.Duration(min(h.ejections.Add(1), mostEjections))
	h.since.Store(at + int64(length))
	h.strikes.Store(0)
	ejections.Add(context.Background(), 1, h.labels.with())
	slog.Warn("a Triton server fails calls that others answer, and is ejected", "pool", h.server.pool.Name(),
		"server", h.server.name, "model", h.config.GetName(), "for", length)
}

// callable reports whether the server's protocol can carry the model's answers.
func (h *holder) callable() bool { return !h.signature.Decoupled || h.server.streams }

// instances is how many calls the model runs at once. An ensemble does not say.
func (h *holder) instances() (count int) {
	for _, group := range h.config.GetInstanceGroup() {
		count += int(group.GetCount()) * max(1, len(group.GetGpus()))
	}
	if count < 1 {
		return 2
	}
	return min(count, 256)
}

// pick returns the less loaded of two random holders that have not been tried, or nil if none is left.
func pick(holders, tried []*holder) *holder {
	var (
		two     [2]*holder
		weights [2]float64
		resort  *holder
		seen    int
	)
	at := now()
	for _, h := range holders {
		switch weight := h.weight(at); {
		case slices.Contains(tried, h):
		case weight > 0:
			place := rand.IntN(seen + 1) // the first two places of a shuffle
			if seen == 1 && place == 0 {
				two[1] = two[0]
				weights[1] = weights[0]
			}
			seen++
			if place < 2 {
				two[place] = h
				weights[place] = weight
			}
		case resort == nil || h.server.load.Load() < resort.server.load.Load():
			resort = h
		}
	}
	switch seen {
	case 0:
		return resort
	case 1:
		return two[0]
	}
	best := 0
	if two[1].server.load.Load() < two[0].server.load.Load() {
		best = 1
	}
	if rand.Float64()*weights[1-best] > weights[best] { // it is still starting
		best = 1 - best
	}
	return two[best]
}
