package scaffold

import (
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// crossEncoders returns the ensembles of a model that takes a query and a text, whose prompts go before the query.
func (b builder) crossEncoders() mapping {
	if len(b.labels) == 1 {
		return b.withPrompts("rerank", "query", builder.reranker)
	}
	return b.withPrompts("classify", "query", builder.classifier)
}

// reranker returns the ensemble that scores a pair, for a model with one logit.
func (b builder) reranker() mapping {
	scoring, result := b.logitSteps()
	all := slices.Concat(b.pairSteps(), scoring)
	logit := step("logit", "reshape", "shape", list{}, "inputs", pairs("input", result))
	if len(b.AnswerTokens) == 2 {
		logit = step("logit", "expr", "expr", result+"[0] - "+result+"[1]")
	}
	all = append(all, logit)
	if b.scoreActivation() != "sigmoid" {
		return ensemble(pairInput, all, pairs("score", "logit.output"))
	}
	all = append(all, step("score", "expr").with("expr", "sigmoid(logit.output)", "As in CrossEncoder.predict."))
	return ensemble(pairInput, all, pairs("score", "score.output").with("logit", "logit.output", "/rerank reads this one."))
}

// logitSteps returns the steps from the tokens to a logit for each label, and the reference to those.
func (b builder) logitSteps() (steps, string) {
	if b.head != modelconfig.Embedding {
		return b.modelSteps(), b.modelOutput(logits)
	}
	pooling, vector := b.poolSteps()
	head, result := b.afterPooling(vector)
	return slices.Concat(b.modelSteps(), pooling, head), result
}
