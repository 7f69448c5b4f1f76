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
		"and `text` is that part of the input.\n\n" +
		"After a `windows` step, it takes the whole text and gives one list for it. Where windows find entities that overlap, the " +
		"longest stays, and then the likeliest, as in the pipeline with `stride`. A word or an entity that a window's edge cuts is " +
		"put together again. If a `gather` step collects the windows afterwards, there is a list for each window instead.",
	New: func() dag.Config { return &entitiesConfig{Ignore: []string{"O"}, Words: "tokenizer"} },
}

type entitiesConfig struct {
	Labels json.RawMessage `key:"labels,required" file:"true" doc:"The model's labels, such as O, B-PER and I-PER, in any form that classify takes."`
	Ignore []string        `key:"ignore" doc:"The types of entity to leave out."`
	Words  string          `key:"words" enum:"tokenizer,spaces" doc:"Where a word ends: where the tokenizer says, or only at a space. The pipeline goes by spaces for every tokenizer but WordPiece."`

	labels []string
}

func (c *entitiesConfig) Check(ctx context.Context, site *dag.Site) (_ dag.Signature, err error) {
	c.labels, err = labelfile.Read(ctx, site, c.Labels)
	if err != nil {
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

// WindowPorts implements dag.WindowMerger.
func (*entitiesConfig) WindowPorts() (text, positions string) { return "text", "offsets" }

// A word is a stretch of the text, in code points, with the likeliest label of its first token.
type word struct {
	span
	label string
}

// tag returns the label without B- or I-, and whether the word begins an entity even after one of the same tag.
func (w word) tag() (tag string, begins bool) {
	if tag, begins := strings.CutPrefix(w.label, "B-"); begins {
		return tag, true
	}
	return strings.TrimPrefix(w.label, "I-"), false
}

// A group is a run of one or more words that belong together.
type group []word

func (g group) start() int { return g[0].start }
func (g group) end() int   { return max(g[len(g)-1].end, g.start()) }

func (g group) tag() string {
	tag, _ := g[0].tag()
	return tag
}

// entity is an item of the output.
type entity struct {
	Label string  `json:"label"`
	Text  string  `json:"text"`
	Start int     `json:"start"`
	End   int     `json:"end"`
	Score float32 `json:"score"`
}

func (g group) entity() entity {
	sum := 0.0
	for _, w := range g {
		sum += w.score
	}
	label := g[0].label
	return entity{
		Label: label[strings.Index(label, "-")+1:],
		Start: g.start(),
		End:   g.end(),
		Score: float32(sum / float64(len(g))),
	}
}

func (c *entitiesConfig) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	pieces := in.Pieces
	if len(in.Values) > 0 { // the step does not gather, so the row is the only window
		pieces = [][]tensor.Tensor{in.Values}
	}
	var text []rune
	if len(pieces) > 0 {
		text = []rune(tensor.Values[string](pieces[0][1])[0])
	}
	groups, err := c.groupWindows(text, pieces)
	if err != nil {
		return err
	}
	found := []entity{}
	for _, g := range groups {
		if e := g.entity(); !slices.Contains(c.Ignore, e.Label) {
			found = append(found, e)
		}
	}
	if len(pieces) > 1 {
		found = withoutOverlaps(found)
	}
	for i, e := range found {
		found[i].Text = string(text[e.Start:e.End])
	}

	var list bytes.Buffer
	encoder := json.NewEncoder(&list)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(found); err != nil {
		return err
	}
	out.Values[0] = tensor.Scalar(strings.TrimSpace(list.String())).As(tensor.JSON)
	out.Notes = in.Notes // they tell of windows that were left out
	return nil
}

// groupWords returns every run of words that belong together, those outside any entity too.
func (c *entitiesConfig) groupWords(text []rune, tokens []token, logits []float32) ([]group, error) {
	var groups []group
	for i, t := range tokens {
		if i > 0 && !c.startsWord(text, tokens[i-1], t) {
			last := groups[len(groups)-1]
			last[len(last)-1].end = t.end
			continue
		}
		probabilities, err := softmax(logits[t.position*len(c.labels):][:len(c.labels)])
		if err != nil {
			return nil, err
		}
		score := slices.Max(probabilities)
		w := word{
			span:  span{start: t.start, end: t.end, score: score},
			label: c.labels[slices.Index(probabilities, score)],
		}
		if tag, begins := w.tag(); begins || i == 0 || groups[len(groups)-1].tag() != tag {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], w)
	}
	return groups, nil
}

// startsWord reports whether the token t begins a word, or continues that of the token before it.
func (c *entitiesConfig) startsWord(text []rune, previous, t token) bool {
	if c.Words == "spaces" {
		return t.start == 0 || slices.Contains(text[t.start-1:min(t.start+1, len(text))], ' ')
	}
	return t.word != previous.word
}
