package compat

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/tensor"
)

// failAsReranker answers an error in the form of text-embeddings-inference.
func failAsReranker(c *gin.Context, err error) {
	errorType := "Validation"
	switch dag.CodeOf(err) {
	case dag.Overloaded:
		errorType = "Overloaded"
	case dag.Unavailable:
		errorType = "Unhealthy"
	case dag.Internal, dag.Timeout:
		errorType = "Backend"
	}
	sendJSON(c, web.Status(c, err), gin.H{"error": err.Error(), "error_type": errorType})
}

// rerankRequest is the body of /rerank. Other fields are ignored, as text-embeddings-inference ignores them.
// Model is an addition, since that server has only one.
type rerankRequest struct {
	Model      string         `json:"model"`
	Query      *string        `json:"query"`
	Texts      jsontext.Value `json:"texts"`
	Truncate   *bool          `json:"truncate"`
	Direction  string         `json:"truncation_direction"`
	RawScores  bool           `json:"raw_scores"`
	ReturnText bool           `json:"return_text"`
}

// decode fills the request from a body, and returns its texts.
func (r *rerankRequest) decode(body []byte, maxRows int) ([]string, error) {
	if err := decodeObject(body, r); err != nil {
		return nil, err
	}
	if r.Query == nil || r.Texts == nil {
		return nil, invalidf(`a field is missing: expected {"query": "...", "texts": ["..."]}`)
	}
	if !slices.Contains([]string{"", "left", "right"}, strings.ToLower(r.Direction)) {
		return nil, invalidf(`truncation_direction must be "left" or "right"`)
	}
	return decodeTexts("texts", r.Texts, maxRows)
}

// checkTruncation refuses an answer for which the config cut a text in a way that the request did not allow.
func (r *rerankRequest) checkTruncation(rows []dag.Row) error {
	for i, row := range rows {
		for _, note := range row.Notes {
			if note.Kind != dag.Truncated {
				continue
			}
			if r.Truncate != nil && !*r.Truncate {
				return dag.Errorf(dag.TooLarge, "row %d: step %q: %s, but truncate is false", i, note.Step, note.Message)
			}
			if strings.EqualFold(r.Direction, "left") {
				return invalidf("row %d: step %q: %s, on the side that the config chooses: leave out truncation_direction",
					i, note.Step, note.Message)
			}
		}
	}
	return nil
}

// rank is one item of the reply.
type rank struct {
	Index int     `json:"index"`
	Text  *string `json:"text,omitzero"`
	Score float32 `json:"score"`
}

// rerank handles POST /rerank.
func rerank(c *gin.Context, lease gateway.Lease, body []byte) error {
	var request rerankRequest
	texts, err := request.decode(body, lease.Limits().Rows)
	if err != nil {
		return err
	}
	ports, err := chooseForTask(&lease, request.Model, catalog.AsReranker, catalog.RerankerNeeds)
	if err != nil {
		return err
	}

	rows, err := run(c, lease, &dag.Request{
		Rows:    rerankRows(lease.Plan, ports, *request.Query, texts),
		Outputs: onlyOutputs(lease.Plan, ports.Score, ports.Indexes),
	})
	if err != nil {
		return err
	}
	if err := request.checkTruncation(rows); err != nil {
		return err
	}
	ranks, err := ranksOf(rows, ports, len(texts))
	if err != nil {
		return fmt.Errorf("output %q: %w", lease.Plan.Outputs()[ports.Score].Name, err)
	}

	// The logits decide the order, since the sigmoid makes ties of large ones.
	slices.SortStableFunc(ranks, func(a, b rank) int { return cmp.Compare(b.Score, a.Score) })
	for i := range ranks {
		if !request.RawScores {
			ranks[i].Score = sigmoid(ranks[i].Score)
		}
		if request.ReturnText {
			ranks[i].Text = &texts[ranks[i].Index]
		}
	}
	sendJSON(c, http.StatusOK, ranks)
	return nil
}

func sigmoid(logit float32) float32 { return float32(1 / (1 + math.Exp(-float64(logit)))) }

// rerankRows returns a row for each text, or one row with all of them if the ensemble takes a list.
func rerankRows(plan *dag.Plan, ports catalog.Reranker, query string, texts []string) []dag.Row {
	inputs := plan.Inputs()
	var textValues []tensor.Tensor
	if ports.List {
		textValues = append(textValues, tensor.Vector(texts).As(inputs[ports.Text].Type.DType))
	} else {
		for _, text := range texts {
			textValues = append(textValues, catalog.TextValue(inputs[ports.Text], text))
		}
	}

	queryValue := catalog.TextValue(inputs[ports.Query], query)
	rows := dag.NewRows(len(textValues), len(inputs))
	for i, row := range rows {
		row.Values[ports.Query] = queryValue
		row.Values[ports.Text] = textValues[i]
	}
	return rows
}

// ranksOf pairs each score in an answer with the index of its text.
func ranksOf(rows []dag.Row, ports catalog.Reranker, textCount int) ([]rank, error) {
	var ranks []rank
	for _, row := range rows {
		scores := row.Values[ports.Score]
		wrongCount := !ports.List && scores.Len() != 1
		if scores.Absent() || wrongCount {
			return nil, fmt.Errorf("expected a score for each text, but got %s", scores)
		}
		for _, score := range scores.Float32s() {
			if notFinite(score) {
				return nil, errNotFinite
			}
			ranks = append(ranks, rank{Index: len(ranks), Score: score})
		}
	}

	if ports.Indexes >= 0 && !rows[0].Values[ports.Indexes].Absent() {
		return ranks, setIndexes(ranks, rows[0].Values[ports.Indexes].Int64s(), textCount)
	}
	if len(ranks) != textCount {
		return nil, fmt.Errorf("it has %d scores for %d texts", len(ranks), textCount)
	}
	return ranks, nil
}

// setIndexes is for an ensemble that sorts or drops texts itself, and says which text each score belongs to.
func setIndexes(ranks []rank, indexes []int64, textCount int) error {
	outOfRange := func(index int64) bool { return index < 0 || index >= int64(textCount) }
	if len(indexes) != len(ranks) || slices.ContainsFunc(indexes, outOfRange) {
		return fmt.Errorf("the indexes do not name one of the %d texts for each of the %d scores", textCount, len(ranks))
	}
	for i, index := range indexes {
		ranks[i].Index = int(index)
	}
	return nil
}
