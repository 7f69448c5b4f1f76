package spans

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// AnswerKind is the kind that picks the answer to a question out of its context.
var AnswerKind = dag.Kind{
	Name: "answer",
	Doc: "Picks the answer out of a context, as the question-answering pipeline of `transformers` does. The question is the " +
		"tokenizer's `text` and the context its `text_pair`. A span's probability is that of its start times that of its end. " +
		"The 12 likeliest spans of each window are widened to whole words, and those that then read the same, whatever their " +
		"case, add up. So an answer that several windows hold can score above 1.\n\n" +
		"Inputs: `start_logits`, `end_logits`, the `context`, and the tokenizer's `offsets`, `sequence_ids` and `word_ids`. " +
		"Outputs: `answer`, `score`, and `start` and `end` in code points. A context with no tokens gives an " +
		"empty answer and a score of 0.",
	New: func() dag.Config { return &answerConfig{MaxTokens: 15} },
}

// spansPerWindow is how many spans the pipeline weighs when it is asked for one answer.
const spansPerWindow = 12

// The positions of the inputs of an answer step.
const (
	startLogitsPort = iota
	endLogitsPort
	contextPort
	answerTokenPorts // the first of tokenPorts
)

type answerConfig struct {
	MaxTokens int  `key:"max_tokens" min:"1" max:"1024" doc:"The most tokens that an answer has, before it is widened to whole words."`
	Windows   bool `key:"windows" doc:"Whether the inputs are the pieces that a windows step made. This step then gathers them into one answer."`
}

func (c *answerConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	perToken := tensor.TypeOf(tensor.AnyFloat, tensor.Variable)
	signature := dag.Signature{
		Inputs: append([]dag.Port{
			{Name: "start_logits", Type: perToken},
			{Name: "end_logits", Type: perToken},
			{Name: "context", Type: tensor.TypeOf(tensor.String)},
		}, tokenPorts()...),
		Outputs: []dag.Port{
			{Name: "answer", Type: tensor.TypeOf(tensor.String)},
			{Name: "score", Type: tensor.TypeOf(tensor.FP32)},
			{Name: "start", Type: tensor.TypeOf(tensor.Int64)},
			{Name: "end", Type: tensor.TypeOf(tensor.Int64)},
		},
		Open: dag.PerRow(c.run).Open,
	}
	if c.Windows {
		signature.Flow = dag.Gather
	}
	return signature, nil
}

// A span is a stretch of the context, in code points or in tokens.
type span struct {
	start, end int
	score      float64
}

func (c *answerConfig) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	windows := in.Pieces
	if !c.Windows {
		windows = [][]tensor.Tensor{in.Values}
	}
	var text []rune
	if len(windows) > 0 {
		text = []rune(tensor.Values[string](windows[0][contextPort])[0])
	}

	var answers []span
	indexByText := map[string]int{}
	for _, window := range windows {
		spans, err := c.bestSpans(window, len(text))
		if err != nil {
			return err
		}
		for _, s := range spans {
			key := strings.ToLower(string(text[s.start:s.end]))
			if i, ok := indexByText[key]; ok {
				answers[i].score += s.score
			} else {
				indexByText[key] = len(answers)
				answers = append(answers, s)
			}
		}
	}

	var best span
	if len(answers) > 0 {
		best = slices.MaxFunc(answers, func(a, b span) int { return cmp.Compare(a.score, b.score) })
	}
	out.Values[0] = tensor.Scalar(string(text[best.start:best.end]))
	out.Values[1] = tensor.Scalar(float32(best.score))
	out.Values[2] = tensor.Scalar(int64(best.start))
	out.Values[3] = tensor.Scalar(int64(best.end))
	return nil
}

// bestSpans returns the best spans of one window, the best first, widened to whole words and in code points.
func (c *answerConfig) bestSpans(window []tensor.Tensor, textLength int) ([]span, error) {
	tokens, err := tokensOf(window[answerTokenPorts:], secondText, textLength, window[startLogitsPort], window[endLogitsPort])
	if err != nil || len(tokens) == 0 {
		return nil, err
	}
	// Models point at the opening special token when a window lacks the answer, so it takes its share.
	opensWithSpecial := window[answerTokenPorts+sequenceIDsPort].Int64s()[0] < 0
	starts, err := tokenProbabilities(window[startLogitsPort].Float32s(), tokens, opensWithSpecial)
	if err != nil {
		return nil, err
	}
	ends, err := tokenProbabilities(window[endLogitsPort].Float32s(), tokens, opensWithSpecial)
	if err != nil {
		return nil, err
	}

	best := make([]span, 0, spansPerWindow+1)
	for first := range tokens {
		for last := first; last < min(first+c.MaxTokens, len(tokens)); last++ {
			s := span{start: first, end: last, score: starts[first] * ends[last]}
			rank := len(best)
			for rank > 0 && best[rank-1].score < s.score {
				rank--
			}
			best = slices.Insert(best, rank, s)
			best = best[:min(len(best), spansPerWindow)]
		}
	}
	for i, s := range best {
		best[i] = widenToWords(s, tokens)
	}
	return best, nil
}

// widenToWords turns a span from one token to another into the span, in code points, of the words that they belong to.
func widenToWords(s span, tokens []token) span {
	first := s.start
	for first > 0 && tokens[first-1].word == tokens[first].word {
		first--
	}
	last := s.end
	for last+1 < len(tokens) && tokens[last+1].word == tokens[last].word {
		last++
	}
	start := tokens[first].start
	return span{start: start, end: max(start, tokens[last].end), score: s.score}
}

// tokenProbabilities returns the softmax of the tokens' logits. If withFirst is set, the row's first token competes too,
// and its probability comes last.
func tokenProbabilities(logits []float32, tokens []token, withFirst bool) ([]float64, error) {
	competing := make([]float32, len(tokens), len(tokens)+1)
	for i, t := range tokens {
		competing[i] = logits[t.position]
	}
	if withFirst {
		competing = append(competing, logits[0])
	}
	return softmax(competing)
}
