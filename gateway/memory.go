package gateway

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// This file charges to the service's budget what a request makes outside its plan: its body, what that is decoded
// to, and its reply. All of it stays charged until the lease is released.

const (
	// decodeFactor is how much larger than a body its decoded form may be. JSON has an int64, or the header of a
	// string, in two or three bytes.
	decodeFactor = 8
	// minReply is the size under which a reply is not worth counting, since the kernel takes it at once.
	minReply = 16 << 10
	// decodeTimePerByte is about what JSON takes.
	decodeTimePerByte = 4 * time.Nanosecond
)

// Meter returns what the reader of the request's body reports to.
func (l Lease) Meter() intake.Meter { return l.admission }

// Announce refuses a body whose sender says that it is larger than a request could ever hold.
func (a *admission) Announce(bytes int) error { return a.counted(a.account.Announce(bytes)) }

// Reserve charges bytes of a request's body before they are allocated. It may wait for room.
func (a *admission) Reserve(bytes int) error {
	if err := a.acquireBytes(bytes); err != nil {
		return a.counted(err)
	}
	if bytes < memory.Negligible {
		return nil
	}
	return a.counted(a.account.Receive(bytes))
}

// Arrived is Reserve for a message that is in memory already. It does not wait, and then calls Decode.
func (a *admission) Arrived(bytes int) error {
	if err := a.acquireBytes(bytes); err != nil {
		return a.counted(err)
	}
	if bytes < memory.Negligible {
		return nil
	}
	if err := a.NewTab(a.account.Context).Settle(bytes); err != nil {
		return a.counted(err)
	}
	return a.Decode(bytes)
}

// Decode waits for the room that decoding a body of some size may take, and for a core if the body is long.
// Run puts the charge right, and gives the core back.
func (a *admission) Decode(bytes int) error {
	if bytes < memory.Negligible {
		return nil
	}
	d := &decoding{bodyBytes: bytes, turn: turn.Shared.Begin(a.account.Context, a.priority)}
	d.tab.Open(a.account.Context, &a.account.Tab)
	a.decoding = d
	if err := memory.Expect(&d.tab, decodeFactor*bytes); err != nil {
		return a.counted(err)
	}
	return d.turn.Expect(time.Duration(bytes) * decodeTimePerByte)
}

// decoding is the memory of a decoded request, and the use of a core to decode it.
type decoding struct {
	bodyBytes int
	tab       memory.Tab
	turn      turn.Turn
}

// Decoded is for a door that does not go straight on to Run. It says how many bytes the decoded request takes.
func (a *admission) Decoded(bytes int) error { return a.endDecoding(func() int { return bytes }) }

// endDecoding replaces the estimate of Decode with the size that the request has turned out to have.
func (a *admission) endDecoding(size func() int) error {
	if a.decoding == nil {
		return nil
	}
	a.decoding.turn.End()
	return a.decoding.tab.Settle(size())
}

// ChargeReply charges bytes that a door is about to allocate for its reply. It may wait for room.
func (l Lease) ChargeReply(ctx context.Context, bytes int) error {
	if bytes < minReply {
		return nil
	}
	return memory.Charge(l.NewTab(ctx), bytes)
}

// NewTab opens a tab for some memory of the request. What is left on it is given back with the lease.
func (a *admission) NewTab(ctx context.Context) *memory.Tab {
	tab := new(memory.Tab)
	tab.Open(ctx, &a.account.Tab)
	return tab
}

// TextSize returns about the bytes that some answers take as JSON.
func TextSize(rows []dag.Row) (bytes int) {
	for i := range rows {
		for _, value := range rows[i].Values {
			bytes += tensorjson.EncodedSize(value)
		}
	}
	return bytes
}

// counted counts a refusal, if err is one.
func (a *admission) counted(err error) error {
	if err != nil {
		countRefusal(a.caller, err)
	}
	return err
}

// openWork opens the tab of one run. The program's own requests may run many times on one lease, and keep no answers
// with it, so each has an account to itself. That account must be closed.
func (a *admission) openWork(ctx context.Context, work *memory.Tab) (own *memory.Account) {
	if a.caller != nil {
		work.Open(ctx, &a.account.Tab)
		return nil
	}
	own = a.service.budget.NewPatientAccount(ctx)
	work.Open(ctx, &own.Tab)
	return own
}

// keepAnswers settles the tab of a run, and charges for the reply unless the door does that itself.
func (l Lease) keepAnswers(work *memory.Tab, rows []dag.Row, err error) error {
	if err != nil || l.caller == nil {
		work.Close()
		return err
	}
	if l.ChargesReply && len(rows) == 1 && work.Unused() { // the charge for its reply will be the larger
		return nil
	}
	// A cache gives answers that no step has charged for.
	if err := work.Settle(dag.SizeOf(rows)); err != nil || l.ChargesReply {
		return err
	}
	// A text is copied as it grows, and most formats stack the rows first.
	return l.ChargeReply(work, TextSize(rows)*3/2)
}

// callCharged makes a forwarded call, with room held for a reply like the model's earlier ones.
func (a *admission) callCharged(ctx context.Context, replies *memory.Estimator, call func(context.Context) error) error {
	// The request is decoded once and encoded again.
	units := memory.Negligible
	if a.decoding != nil {
		units = a.decoding.bodyBytes
	}
	if err := a.endDecoding(func() int { return 2 * units }); err != nil {
		return err
	}
	work := new(memory.Tab)
	if own := a.openWork(ctx, work); own != nil {
		defer own.Close()
	}
	if err := memory.Expect(work, replies.Guess(1, units)); err != nil {
		return err
	}
	if err := call(work); err != nil {
		return err
	}
	replies.Learn(1, units, work.Recorded())
	return work.Settle(work.Recorded())
}
