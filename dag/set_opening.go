package dag

import (
	"context"
	"slices"
	"sync"
)

// Opening is a plan whose steps are being opened. Through it, a step that CallsAny reaches the other plans of its set
// while it starts or warms up, whatever their order.
type Opening struct {
	ctx   context.Context
	plan  *Plan
	outer *Opening // the Opening that waits for this one, or nil

	mu    sync.Mutex // held while a sibling is opened, since a step may ask from several goroutines
	ended bool
	// opened has the siblings that Open has opened. Calling one must not wait for another to open, which may call it too.
	opened sync.Map
}

type openingKey struct{}

// OpeningOf returns the Opening that a context given to Signature.Open belongs to, or nil for any other context.
func OpeningOf(ctx context.Context) *Opening {
	o, _ := ctx.Value(openingKey{}).(*Opening)
	return o
}

// underOpening calls open, which opens steps of a plan, under an Opening. outer is the one that waits for it, or nil.
func underOpening(ctx context.Context, p *Plan, outer *Opening, open func(context.Context) error) error {
	o := &Opening{plan: p, outer: outer}
	o.ctx = context.WithValue(ctx, openingKey{}, o)
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.ended = true
	}()
	return open(o.ctx)
}

// Siblings returns the set that is being opened. Only a plan for which Open has returned nil may be run.
func (o *Opening) Siblings() *Set { return o.plan.set }

// Open opens one of the siblings ahead of its place in the order, and returns why it cannot answer, or nil.
func (o *Opening) Open(sibling *Plan) error {
	if _, done := o.opened.Load(sibling); done {
		return sibling.Unavailable()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended || o.blocks(sibling, map[*Plan]bool{}) {
		return Errorf(Unavailable, "it is not ready, since it needs a model that is still loading")
	}
	if err := o.plan.set.openPlan(o.ctx, sibling); err != nil {
		return notLoaded(err)
	}
	o.opened.Store(sibling, true)
	return sibling.Unavailable()
}

// blocks reports whether a plan is, or uses, one that cannot finish opening before this one has.
func (o *Opening) blocks(p *Plan, seen map[*Plan]bool) bool {
	if seen[p] {
		return false
	}
	seen[p] = true
	for waiting := o; waiting != nil; waiting = waiting.outer {
		if waiting.plan == p {
			return true
		}
	}
	return slices.ContainsFunc(p.order, func(n *node) bool {
		return slices.ContainsFunc(n.uses, func(used *Plan) bool { return o.blocks(used, seen) })
	})
}
