package pool

// Progress is how a Send tells of an answer that comes in chunks.
type Progress struct {
	replica    *Replica
	race       *race // nil unless the call is hedged
	began      int64
	answered   bool
	overlapped bool
}

// Chunk notes that a chunk has come, and reports whether it may be passed on. If not, another Send has answered first.
func (p *Progress) Chunk() bool {
	isFirst := !p.answered
	p.recordAnswer()
	return !isFirst || p.race == nil || p.race.win(p.replica)
}

func (p *Progress) begin() {
	if p.replica.unanswered.Load() == 0 {
		p.replica.silentSince.Store(p.began)
	}
	p.replica.unanswered.Add(1)
	p.overlapped = p.replica.calls.Add(1) > 1
	p.replica.beganAt.Store(p.began)
}

func (p *Progress) end() {
	p.overlapped = p.overlapped || p.replica.beganAt.Load() != p.began
	p.replica.calls.Add(-1)
	if !p.answered {
		p.replica.unanswered.Add(-1)
	}
}

func (p *Progress) recordAnswer() {
	at := now()
	p.replica.answeredAt.Store(at)
	p.replica.silentSince.Store(at)
	if !p.answered {
		p.answered = true
		p.replica.unanswered.Add(-1)
		p.replica.recordAnswer(p.began, at)
	}
}
