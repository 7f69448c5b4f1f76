package spans

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/postprocess/internal/labelfile"
	"github.com/tutti-gateway/tutti/tensor"
)

// EntitiesKind is the kind that finds named entities in a token classifier's logits.
var EntitiesKind = dag.Kind{
	Name: "entities",
	Doc: "Groups a token classifier's labels into named entities, as the `first` strategy of the token-classification " +
		"pipeline of `transformers` does. A word takes the label of its first token. A `B-` label starts an entity, and any " +
		"other label continues one of the same type. An entity's score is the mean of its words' probabilities.\n\n" +
		"Inputs: `logits`, the `text` that was tokenized, and the tokenizer's `offsets`, `sequence_ids` and `word_ids`. " +
		"Output: `entities`, a JSON list of `{label, text, start, end, score}`. `start` and `end` count code points, " +
		"and `text` is that part of the input.",
	New: func() dag.Config { return &entitiesConfig{Ignore: []string{"O"}, Words: "tokenizer"} },
}

type entitiesConfig struct {
	Labels json.RawMessage `key:"labels,required" file:"true" doc:"The model's labels, such as O, B-PER and I-PER, in any form that classify takes."`
	Ignore []string        `key:"ignore" doc:"The types of entity to leave out."`
	Words  string          `key:"words" enum:"tokenizer,spaces" doc:"Where a word ends: where the tokenizer says, or only at a space. The pipeline goes by spaces for every tokenizer but WordPiece."`

	labels []string
}

func (c *entitiesConfig) Check(ctx context.Context, site *dag.Site) (_ dag.Signature, err error) {
	if c.labels, err = labelfile.Read(ctx, site, c.Labels); err != nil {
		return dag.Signature{}, dag.KeyErrorf("labels", "%w", err)
	}
	return dag.Signature{
		Inputs: append([]dag.Port{
			{Name: "logits", Type: tensor.TypeOf(tensor.AnyFloat, tensor.Variable, len(c.labels))},
			{Name: "text", Type: tensor.TypeOf(tensor.String)},
		}, tokenPorts()...),
		Outputs: []dag.Port{{Name: "entities", Type: tensor.TypeOf(tensor.JSON)}},
		Open:    dag.PerRow(c.run).Open,
	}, nil
}

type entity struct {
	Label string  `json:"label"`
	Text  string  `json:"text"`
	Start int     `json:"start"`
	End   int     `json:"end"`
	Score float32 `json:"score"`

	tag   string // what a word's label must have after I- to join
	sum   float64
	words int
}

func (c *entitiesConfig) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	text := []rune(tensor.Values[string](in.Values[1])[0])
	tokens, err := tokensOf(in.Values[2:], 0, len(text), in.Values[0])
	if err != nil {
		return err
	}
	found, err := c.group(text, tokens, in.Values[0].Float32s())
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(e entity) bool { return slices.Contains(c.Ignore, e.Label) })
	for i, e := range found {
		found[i].Text, found[i].Score = string(text[e.Start:e.End]), float32(e.sum/float64(e.words))
	}

	var list bytes.Buffer
	encoder := json.NewEncoder(&list)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(found); err != nil {
		return err
	}
	out.Values[0] = tensor.Scalar(strings.TrimSpace(list.String())).As(tensor.JSON)
	return nil
}

// group returns every run of words that belong together, those outside any entity too.
func (c *entitiesConfig) group(text []rune, tokens []token, logits []float32) ([]entity, error) {
	groups := []entity{}
	for i, t := range tokens {
		if i == 0 || c.startsWord(text, tokens[i-1], t) {
			probabilities, err := softmax(logits[t.position*len(c.labels):][:len(c.labels)])
			if err != nil {
				return nil, err
			}
			score := slices.Max(probabilities)
			label := c.labels[slices.Index(probabilities, score)]
			tag, begins := strings.CutPrefix(label, "B-")
			if !begins {
				tag = strings.TrimPrefix(label, "I-")
			}
			if begins || i == 0 || groups[len(groups)-1].tag != tag {
				groups = append(groups, entity{Label: label[strings.Index(label, "-")+1:], Start: t.start, tag: tag})
			}
			groups[len(groups)-1].sum += score
			groups[len(groups)-1].words++
		}
		last := &groups[len(groups)-1]
		last.End = max(t.end, last.Start)
	}
	return groups, nil
}

func (c *entitiesConfig) startsWord(text []rune, previous, t token) bool {
	if c.Words == "spaces" {
		return t.start == 0 || slices.Contains(text[t.start-1:min(t.start+1, len(text))], ' ')
	}
	return t.word != previous.word
}
