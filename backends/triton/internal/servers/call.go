package servers

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/kserve"
)

const (
	// The budget: retries and hedges under way may be one for every few calls under way, and always a few.
	callsPerRetry, leastRetries = 5, 3
	// mostRetries bounds those of one call that the budget pays for.
	mostRetries   = 2
	deadlineSlack = 50 * time.Millisecond
)

// Call is one inference. Its model and version are filled in for each server.
type Call struct {
	Request *kserve.Request
	// Hedge, if not zero, has a second server asked too when the first takes longer. It is not for a stream.
	Hedge time.Duration
	// Once says that the model has side effects, so another server is asked only if the call certainly did not run.
	Once bool
	// Each, which a decoupled model needs, takes the responses as they come. Its error ends the call, and is returned.
	// Once it has been called, no other server is tried.
	Each func(*kserve.Response) error
	// Report, if not nil, is added to.
	Report *batch.Report
}

func (c Call) report(attempts int, last outcome) {
	if c.Report != nil {
		c.Report.Attempts += attempts
		c.Report.Server = last.holder.server.name
		c.Report.Network += min(last.took, time.Duration(last.holder.server.roundTrip.Load()))
	}
}

// call is a Call on its way through the servers.
type call struct {
	*Target
	Call
	tried  []*holder
	blamed []*holder
}

// outcome is that of one attempt.
type outcome struct {
	holder   *holder
	response *kserve.Response
	err      error
	took     time.Duration
	begun    bool // a response has been passed on
	left     bool // the error is that of Each
	notRun   bool // the model certainly did not see the call
}

// Infer runs a call that is no part of a sequence. Errors are fit for a caller to read. With Each, the response is nil.
func (t *Target) Infer(ctx context.Context, asked Call) (*kserve.Response, error) {
	t.pool.active.Add(1)
	defer t.pool.active.Add(-1)
	h := pick(t.View().holders, nil)
	if h == nil {
		return nil, t.Unavailable()
	}
	c := &call{Target: t, Call: asked}
	o := c.try(ctx, h)
	for lostOnce, paid := false, 0; o.err != nil && !o.begun && ctx.Err() == nil; {
		holders := t.View().holders
		code := kserve.CodeOf(o.err)
		// A call that is lost twice may be what kills the servers, so it gets no further one.
		if code == kserve.Invalid || code == kserve.TooLarge || code == kserve.Unsupported || code == kserve.Unreachable && lostOnce {
			break
		}
		if c.Once && !o.notRun {
			break
		}
		if code != kserve.Overloaded {
			c.blamed = append(c.blamed, o.holder)
		}
		// A call that a server did not run, or lost with all its others, adds no load that the pool did not have.
		free := code == kserve.NotFound || code == kserve.NotReady
		h = pick(holders, c.tried)
		if code == kserve.Unreachable {
			free = true
			lostOnce = true
			if h == nil && slices.Contains(holders, o.holder) {
				h = o.holder // on a new connection
			}
		}
		if h == nil || !free && (paid == mostRetries || !t.pool.borrow()) {
			break
		}
		o.holder.retried(ctx, errorType(code))
		o = c.try(ctx, h)
		if !free {
			paid++
			t.pool.retries.Add(-1)
		}
	}
	c.report(len(c.tried), o)
	if o.err != nil {
		err := t.explain(ctx, o)
		// Callers and fallbacks take these two codes for a call that may be sent again.
		if code := dag.CodeOf(err); c.Once && !o.notRun && !o.begun && (code == dag.Unavailable || code == dag.Overloaded) {
			err = dag.Errorf(dag.Internal, "the call of model %q failed and may have run, so it is not sent again: the step is not pure", t.model)
		}
		return nil, err
	}
	for _, h := range c.blamed {
		if h != o.holder {
			h.strike()
		}
	}
	return o.response, nil
}

// borrow takes a retry from the budget, if it has one.
func (p *Pool) borrow() bool {
	if p.retries.Add(1) > max(leastRetries, p.active.Load()/callsPerRetry) {
		p.retries.Add(-1)
		return false
	}
	return true
}

// try asks one holder and, if the call hedges and that is slow, another. The first answer counts.
func (c *call) try(ctx context.Context, h *holder) outcome {
	c.tried = append(c.tried, h)
	if c.Hedge == 0 {
		return c.attempt(ctx, h, c.Call)
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, 2)
	attempts.Go(func() { outcomes <- c.attempt(ctx, h, c.Call) })
	select {
	case o := <-outcomes:
		return o
	case <-time.After(c.Hedge):
	}
	second := pick(c.View().holders, c.tried)
	if second == nil || second.weight(now()) == 0 || !c.pool.borrow() {
		return <-outcomes
	}
	defer c.pool.retries.Add(-1)
	c.tried = append(c.tried, second)
	h.retried(ctx, "hedge")
	attempts.Go(func() { outcomes <- c.attempt(ctx, second, c.Call) })
	if o := <-outcomes; o.err == nil {
		return o
	}
	return <-outcomes
}

var errLost = kserve.Errorf(kserve.Unreachable, "the server stopped answering")

// attempt makes one call of one holder, and tells the watchers what it finds amiss.
func (t *Target) attempt(ctx context.Context, h *holder, c Call) (o outcome) {
	traced, span := h.trace(ctx)
	defer func() { h.measure(ctx, span, o) }()
	defer dag.Recover(&o.err)
	s := h.server
	s.load.Add(1)
	defer s.load.Add(-1)
	o = outcome{holder: h, err: errLost}
	up := s.up.Load()
	if up == nil {
		o.notRun = true
		return o
	}
	joined, leave := up.join(traced)
	defer leave()
	sent := *c.Request
	start := time.Now()
	sent.Model = t.model
	sent.Version = h.version
	if h.signature.Decoupled {
		o.err = h.stream(joined, sent, func(response *kserve.Response) error {
			o.begun = true
			err := c.Each(response)
			o.left = err != nil
			return err
		})
	} else {
		o.response, o.err = s.inferWithGrace(joined, h.signature, &sent)
		if o.err == nil {
			o.err = h.signature.checkReply(&sent, o.response)
		}
	}
	o.took = time.Since(start)
	if failure, ok := errors.AsType[*kserve.Error](o.err); ok && !o.begun {
		o.notRun = failure.NotRun || failure.Code == kserve.Denied
	}
	switch code := kserve.CodeOf(o.err); {
	case code == kserve.OK || o.left:
		s.answers.Add(1)
		h.strikes.Store(0)
	case ctx.Err() != nil || code == kserve.Timeout:
		// A live server whose model is stuck fails no call: its callers give up.
		healthy := func(other *holder) bool { return other != h && other.weight(now()) > 0 }
		if !o.begun && o.took > t.pool.options.HealthTimeout && slices.ContainsFunc(t.View().holders, healthy) {
			h.strike()
		}
	case code == kserve.Unreachable || code == kserve.Canceled:
		o.err = errLost
		s.client.CloseIdleConnections() // which may have been cut too
		s.doubted.Store(true)
		signal(s.check)
	case code == kserve.NotFound || code == kserve.NotReady:
		h.doubted.Store(true)
		signal(s.check)
		signal(s.relearn)
	}
	return o
}

// explain turns a failure into an error for the caller, with no address in it.
func (t *Target) explain(ctx context.Context, o outcome) error {
	// The server has the caller's deadline too, and may be the first to see it pass.
	if deadline, ok := ctx.Deadline(); ok && kserve.CodeOf(o.err) == kserve.Timeout && time.Until(deadline) < deadlineSlack {
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if o.left {
		return o.err
	}
	failure, ok := errors.AsType[*kserve.Error](o.err)
	if !ok {
		return o.err // a panic, which has no more to say
	}
	code := dag.Internal
	switch failure.Code {
	case kserve.Unreachable, kserve.NotReady, kserve.NotFound:
		if o.begun {
			return dag.Errorf(dag.Unavailable, "the server of model %q was lost in the middle of the answer", t.model)
		}
		return t.Unavailable()
	case kserve.Denied:
		return dag.Errorf(dag.Unavailable, "the server of model %q refuses the gateway's credentials", t.model)
	case kserve.Overloaded:
		return dag.Errorf(dag.Overloaded, "the queue of model %q is full on its server: try again later", t.model)
	case kserve.Timeout:
		return dag.Errorf(dag.Timeout, "model %q did not answer in time", t.model)
	case kserve.Invalid, kserve.Unsupported:
		code = dag.Invalid
	case kserve.TooLarge:
		code = dag.TooLarge
	}
	// Further lines are a Python model's traceback, with the server's paths.
	message, _, _ := strings.Cut(failure.Message, "\n")
	whole := dag.Errorf(code, "model %q: %s", t.model, failure.Message)
	return dag.Conceal(whole, "model %q: %.1000s", t.model, o.holder.server.conceal(message))
}

// conceal takes out of a server's message the words that are its address.
func (s *server) conceal(message string) string {
	words := strings.Split(message, " ")
	for i, word := range words {
		if strings.Contains(word, s.ip) || strings.Contains(word, s.host+":") || strings.Contains(word, "//"+s.host) ||
			strings.Contains(s.host, ".") && strings.Contains(word, s.host) {
			words[i] = "(the server)"
		}
	}
	return strings.Join(words, " ")
}
