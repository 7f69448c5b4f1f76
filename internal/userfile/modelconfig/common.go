package modelconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	maxLabels = 1 << 20
	// maxTokens bounds a row, whatever the model's positions.
	maxTokens = 1 << 16
	// relativeTokens is the longest row of a model that has only relative positions, unless it was trained on longer ones.
	relativeTokens = 8192
)

// A Head is what a model computes from its encoder's states.
type Head string

// The heads, spelled as the transformer kind's head key takes them.
const (
	Embedding              Head = "embedding"
	SequenceClassification Head = "sequence_classification"
	TokenClassification    Head = "token_classification"
	QuestionAnswering      Head = "question_answering"
	ImageClassification    Head = "image_classification"
	// Sparse is the masked-language head, pooled as in SPLADE. No class has it by default.
	Sparse Head = "sparse"
	// NextToken is a decoder's language head, at a row's last token. No class has it by default.
	NextToken Head = "next_token"
)

// heads go by how the name of a class ends. A language-model head is dropped, as AutoModel drops it.
var heads = map[string]Head{
	"Model":                     Embedding,
	"ForCausalLM":               Embedding,
	"ForMaskedLM":               Embedding,
	"ForPreTraining":            Embedding,
	"ForSequenceClassification": SequenceClassification,
	"ForTokenClassification":    TokenClassification,
	"ForQuestionAnswering":      QuestionAnswering,
	"ForImageClassification":    ImageClassification,
}

// Common holds the keys that mean the same in every architecture. Embed it to read others with it.
type Common struct {
	ModelType     string            `json:"model_type"`
	Architectures []string          `json:"architectures"`
	MaxPositions  *int              `json:"max_position_embeddings"`
	PadTokenID    *int              `json:"pad_token_id"`
	LabelNames    map[string]string `json:"id2label"`
	LabelCount    *int              `json:"num_labels"`
	// PositionTable is only in the files of DeBERTa.
	PositionTable *bool `json:"position_biased_input"`
	nomicPositions
}

// Class returns the name of the class that the model was saved from, or "" if the file gives none.
func (c Common) Class() string {
	if len(c.Architectures) == 0 {
		return ""
	}
	return c.Architectures[0]
}

// Head returns the head of the model's class and the part of its name before the head, such as Bert.
// The head is "" if it is not implemented.
func (c Common) Head() (head Head, family string) {
	class := c.Class()
	if class == "" {
		return Embedding, ""
	}
	for suffix, head := range heads {
		if family, ok := strings.CutSuffix(class, suffix); ok && !strings.HasSuffix(family, "Head") {
			return head, family
		}
	}
	return "", ""
}

// defaultLabels go by model_type, for those that transformers does not give 2.
var defaultLabels = map[string]int{"bart": 3}

// Labels returns the names of a classifier's classes in the order of its logits.
func (c Common) Labels() ([]string, error) {
	count := cmp.Or(len(c.LabelNames), defaultLabels[c.ModelType], 2)
	if c.LabelCount != nil {
		count = *c.LabelCount
	}
	if count < 1 || count > maxLabels {
		return nil, fmt.Errorf("num_labels is %d, expected 1 to %d", count, maxLabels)
	}

	labels := make([]string, count)
	for i := range labels {
		name, ok := c.LabelNames[strconv.Itoa(i)]
		switch {
		case len(c.LabelNames) == 0:
			name = "LABEL_" + strconv.Itoa(i)
		case !ok || len(c.LabelNames) != count:
			return nil, fmt.Errorf("id2label must name each class from 0 to %d, and no other", count-1)
		}
		labels[i] = name
	}
	return labels, nil
}

// defaultPositions go by model_type, for those that transformers does not give 512.
var defaultPositions = map[string]int{
	"bart":        1024,
	"gemma3_text": 131072,
	"gte":         8192,
	"llama":       2048,
	"mistral":     131072,
	"modernbert":  8192,
	"new":         2048,
	"qwen2":       32768,
	"qwen3":       32768,
}

// Positions returns the number of rows in the table of position embeddings.
func (c Common) Positions() int {
	if c.ModelType == nomicType {
		return c.usualNomicPositions()
	}
	if c.MaxPositions != nil {
		return *c.MaxPositions
	}
	return cmp.Or(defaultPositions[c.ModelType], 512)
}

// CountsFromPad reports whether positions count on from the id of the padding token, and skip that token.
// They do in the models that descend from fairseq.
func (c Common) CountsFromPad() bool {
	return slices.Contains([]string{
		"camembert", "data2vec-text", "ibert", "longformer", "mpnet", "roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl",
	}, c.ModelType)
}

// FirstPosition returns the row of the table of position embeddings that the first token takes.
func (c Common) FirstPosition() int {
	switch {
	case !c.CountsFromPad():
		return 0
	case c.PadTokenID == nil || c.ModelType == "mpnet": // MPNet's class takes 1 as that id, whatever the file says
		return 2
	}
	return *c.PadTokenID + 1
}

// MaxTokens returns the length of the longest row that the model was made for.
func (c Common) MaxTokens() int {
	return min(c.Positions()-c.FirstPosition(), maxTokens)
}

// HasPositionTable is false for a DeBERTa that knows only the distances between tokens.
func (c Common) HasPositionTable() bool {
	return c.ModelType != "deberta-v2" || c.PositionTable == nil || *c.PositionTable
}

// MostTokens returns the length of the longest row that the model takes. Without a table of positions, that may be above MaxTokens.
func (c Common) MostTokens() int {
	switch {
	case c.ModelType == nomicType:
		return min(c.mostNomicPositions(), maxTokens)
	case c.HasPositionTable():
		return c.MaxTokens()
	}
	return max(c.MaxTokens(), relativeTokens)
}
