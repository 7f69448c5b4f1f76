package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

// answerLog is what one process was told about other models while it loaded, in order.
type answerLog []loggedAnswer

type loggedAnswer struct {
	question string
	answer   wire.Message
}

// answer answers a subcall from initialize. While a config is being opened, its models are asked and the answer is logged.
// A process that replaces a lost one has no such config to ask, so the log of the first process is replayed to it.
func (log *answerLog) answer(ctx context.Context, factory *processFactory, m wire.Message) wire.Message {
	question := fmt.Sprintf("%s %q %d", m.Meta.Action, m.Meta.Model, m.Meta.Version)
	if opening := dag.OpeningOf(ctx); opening != nil {
		answer := factory.siblingsOf(ctx, opening.Siblings()).answer(m)
		*log = append(*log, loggedAnswer{question: question, answer: answer})
		return answer
	}

	matches := func(logged loggedAnswer) bool { return logged.question == question }
	at := slices.IndexFunc(*log, matches)
	if at < 0 {
		return siblings{set: &dag.Set{}}.answer(m)
	}
	answer := (*log)[at].answer
	answer.ID = m.ID
	if slices.ContainsFunc((*log)[at+1:], matches) { // the last answer is kept, for any further asking
		*log = slices.Delete(*log, at, at+1)
	}
	return answer
}
