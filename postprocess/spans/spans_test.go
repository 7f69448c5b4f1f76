package spans_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/postprocess/spans"
)

// The tests in e2e compare both kinds with the pipelines of transformers, on real models.

func entitiesConfig(keys string) string {
	return `
version: 1
ensembles:
  e:
    inputs: {text: string, logits: fp32[-1,4], offsets: int64[-1,2], sequence_ids: int64[-1], word_ids: int32[-1]}
    steps: [{name: s, kind: entities, ` + keys + `}]
    outputs: {found: s.entities}`
}

const labels = "labels: [O, B-PER, I-PER, I-LOC]"

// sure gives each token the logits of one label: a digit for certain, and a letter with the probability 0.5.
func sure(labels string) string {
	var rows []string
	for _, label := range labels {
		row := []string{"0", "0", "0", "0"}
		if label >= 'a' {
			row[label-'a'] = "1.0986123"
		} else {
			row[label-'0'] = "50"
		}
		rows = append(rows, "["+strings.Join(row, ",")+"]")
	}
	return "[" + strings.Join(rows, ",") + "]"
}

// tagged is "🙂 Zoë <Li>." as [CLS] 🙂 Zo ##ë < Li > . [SEP].
func tagged(labels string) string {
	return `{"text": "🙂 Zoë <Li>.", "offsets": [[0,0],[0,1],[2,4],[4,5],[6,7],[7,9],[9,10],[10,11],[0,0]],
		"sequence_ids": [-1,0,0,0,0,0,0,0,-1], "word_ids": [-1,0,1,1,2,3,4,5,-1], "logits": ` + sure(labels) + `}`
}

func found(entities ...string) string { return `{"found": [` + strings.Join(entities, ",") + `]}` }

func entity(label, text string, start, end int, score float64) string {
	return fmt.Sprintf(`{"label": %q, "text": %q, "start": %d, "end": %d, "score": %.3f}`, label, text, start, end, score)
}

func TestEntities(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: entitiesConfig(labels), Rows: []dagtest.Example{
		{In: tagged("10b322201"), Out: found(entity("PER", "Zoë <Li>", 2, 10, 0.875))},
		{In: tagged("001013300"), Out: found(entity("PER", "Zoë", 2, 5, 1), entity("PER", "<", 6, 7, 1), entity("LOC", "Li>", 7, 10, 1))},
		{In: tagged("020100000"), Out: found(entity("PER", "🙂", 0, 1, 1))},
		{In: tagged("100000001"), Out: found()},
		{In: `{"text": "", "offsets": [], "sequence_ids": [], "word_ids": [], "logits": []}`, Out: found()},
		{In: tagged("00"), Err: "the logits are for 2 tokens, but the offsets are for 9"},
		{In: strings.Replace(tagged("000000000"), "<Li>.", "", 1), Err: "token 4 lies at 6 to 7, but the text has 6 code points"},
		{In: strings.Replace(tagged("000000000"), "[2,4]", "[-2,4]", 1), Err: "token 2 lies at -2"},
		{In: strings.Replace(tagged("000000000"), "5,-1]", "5]", 1), Err: "have 9, 9 and 8 tokens"},
	}}, spans.EntitiesKind)
}

func TestEntitiesKeys(t *testing.T) {
	plan := dagtest.Open(t, entitiesConfig(labels+", words: spaces, ignore: [PER]"), spans.EntitiesKind)
	dagtest.Expect(t, plan, tagged("001031110"), found(entity("O", "🙂", 0, 1, 1), entity("LOC", "<Li>.", 6, 11, 1)))

	_, err := dagtest.Ask(t, plan, strings.Replace(tagged("010000000"), "[0,50,", `[0,"NaN",`, 1))
	dagtest.ExpectError(t, err, "the logits hold NaN")
	_, err = dagtest.Load(t, entitiesConfig("labels: [O, PER]"), spans.EntitiesKind)
	dagtest.ExpectError(t, err, "needs float[-1,2], but logits is fp32[-1,4]")
	_, err = dagtest.Load(t, entitiesConfig("labels: []"), spans.EntitiesKind)
	dagtest.ExpectError(t, err, "labels: there are no labels")
	file := testenv.File(t, "config.json", `{"id2label": {"0": "O", "1": "B-PER", "2": "I-PER", "3": "I-LOC"}}`)
	plan = dagtest.Open(t, entitiesConfig(fmt.Sprintf("labels: %q", file)), spans.EntitiesKind)
	dagtest.Expect(t, plan, tagged("020100000"), found(entity("PER", "🙂", 0, 1, 1)))
}

func answerConfig(keys string) string {
	return `
version: 1
ensembles:
  e:
    inputs: {context: string, start_logits: fp32[-1], end_logits: fp32[-1],
      offsets: int64[-1,2], sequence_ids: int64[-1], word_ids: int64[-1]}
    steps: [{name: s, kind: answer, ` + keys + `}]
    outputs: {answer: s.answer, score: s.score, start: s.start, end: s.end}`
}

// asked is a question of one token and "é Oslo, OSLO" as [CLS] ? [SEP] é Os ##lo , OSLO [SEP].
// The digits mark where the start and the end may be, each place as likely as the others.
func asked(starts, ends string) string {
	logits := strings.NewReplacer("0", "-99,", "1", "0,")
	return fmt.Sprintf(`{"context": "é Oslo, OSLO", "offsets": [[0,0],[0,1],[0,0],[0,1],[2,4],[4,6],[6,7],[8,12],[0,0]],
		"sequence_ids": [-1,0,-1,1,1,1,1,1,-1], "word_ids": [-1,0,-1,0,1,1,2,3,-1], "start_logits": [%s 0], "end_logits": [%s 0]}`,
		logits.Replace(starts), logits.Replace(ends))
}

func answer(text string, score float64, start, end int) string {
	return fmt.Sprintf(`{"answer": %q, "score": %.3f, "start": %d, "end": %d}`, text, score, start, end)
}

func TestAnswer(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: answerConfig(""), Rows: []dagtest.Example{
		{In: asked("00010000", "00001000"), Out: answer("é Oslo", 1, 0, 6)},
		// The opening token takes a share, and the question and the separators take none.
		{In: asked("11100100", "01100100"), Out: answer("Oslo", 0.5, 2, 6)},
		// Oslo and OSLO are one answer, and a span cannot end before it starts.
		{In: asked("00001001", "00000101"), Out: answer("Oslo", 0.5, 2, 6)},
		{In: strings.Replace(asked("00010000", "00010000"), ",1,1,1,1,1", ",0,0,0,0,0", 1), Out: answer("", 0, 0, 0)},
		{In: asked("0001000", "00010000"), Err: "the logits are for 8 tokens"},
		{In: strings.Replace(asked("00010000", "00010000"), "OSLO", "", 1), Err: "wire the text that was tokenized"},
	}}, spans.AnswerKind)

	plan := dagtest.Open(t, answerConfig("max_tokens: 1"), spans.AnswerKind)
	dagtest.Expect(t, plan, asked("00010010", "00000010"), answer(",", 0.5, 6, 7))
}

func TestAnswerAddsUpOverWindows(t *testing.T) {
	// Each piece of the split is a window onto the same two words.
	const config = `
version: 1
ensembles:
  e:
    inputs: {context: string, logits: fp32[-1,2], offsets: int64[-1,2], sequence_ids: int64[-1], word_ids: int64[-1]}
    steps:
      - {name: w, kind: split, inputs: {logits: logits}}
      - {name: s, kind: answer, windows: true, inputs: {start_logits: w.logits, end_logits: w.logits}}
    outputs: {answer: s.answer, score: s.score, start: s.start, end: s.end}`
	row := func(logits string) string {
		return `{"context": "a b", "offsets": [[0,1],[2,3]], "sequence_ids": [1,1], "word_ids": [0,1], "logits": ` + logits + `}`
	}
	dagtest.Run(t, dagtest.Case{Config: config, Rows: []dagtest.Example{
		{In: row("[[50,0]]"), Out: answer("a", 1, 0, 1)},
		{In: row("[[50,0],[0,1.3862944],[0,1.3862944]]"), Out: answer("b", 1.28, 2, 3)},
		{In: row("[]"), Out: answer("", 0, 0, 0)},
	}}, spans.AnswerKind, pieces.SplitKind)
}
