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

func failAsReranker(c *gin.Context, err error) {
	kind := "Validation"
	switch dag.CodeOf(err) {
	case dag.Overloaded:
		kind = "Overloaded"
	case dag.Unavailable:
		kind = "Unhealthy"
	case dag.Internal, dag.Timeout:
		kind = "Backend"
	}
	send(c, web.Status(c, err), gin.H{"error": err.Error(), "error_type": kind})
}

// rerankRequest passes over other fields, as text-embeddings-inference does. That has one model, and so no Model.
type rerankRequest struct {
	Model      string         `json:"model"`
	Query      *string        `json:"query"`
	Texts      jsontext.Value `json:"texts"`
	Truncate   *bool          `json:"truncate"`
	Direction  string         `json:"truncation_direction"`
	RawScores  bool           `json:"raw_scores"`
	ReturnText bool           `json:"return_text"`
}

func (r *rerankRequest) read(body []byte, maxRows int) ([]string, error) {
	switch err := decode(body, r); {
	case err != nil:
		return nil, err
	case r.Query == nil || r.Texts == nil:
		return nil, invalidf(`a field is missing: expected {"query": "...", "texts": ["..."]}`)
	case !slices.Contains([]string{"", "left", "right"}, strings.ToLower(r.Direction)):
		return nil, invalidf(`truncation_direction must be "left" or "right"`)
	}
	return texts("texts", r.Texts, maxRows)
}

// checkCuts refuses an answer for which the config cut a text in a way that the request did not allow.
func (r *rerankRequest) checkCuts(rows []dag.Row) error {
	for i, row := range rows {
		for _, note := range row.Notes {
			switch {
			case note.Kind != dag.Truncated:
			case r.Truncate != nil && !*r.Truncate:
				return dag.Errorf(dag.TooLarge, "row %d: step %q: %s, but truncate is false", i, note.Step, note.Message)
			case strings.EqualFold(r.Direction, "left"):
				return invalidf("row %d: step %q: %s, on the side that the config chooses: leave out truncation_direction", i, note.Step, note.Message)
			}
		}
	}
	return nil
}

type rank struct {
	Index int     `json:"index"`
	Text  *string `json:"text,omitzero"`
	Score float32 `json:"score"`
}

func rerank(c *gin.Context, lease gateway.Lease, body []byte) error {
	var request rerankRequest
	passages, err := request.read(body, lease.Limits().Rows)
	if err != nil {
		return err
	}
	ports, err := choose(&lease, request.Model, catalog.AsReranker, catalog.RerankerNeeds)
	if err != nil {
		return err
	}
	rows, err := run(c, lease, &dag.Request{
		Rows: pairs(lease.Plan, ports, *request.Query, passages), Outputs: wanted(lease.Plan, ports.Score, ports.Indexes),
	})
	err = cmp.Or(err, request.checkCuts(rows))
	if err != nil {
		return err
	}
	ranks, err := ranksOf(rows, ports, len(passages))
	if err != nil {
		return fmt.Errorf("output %q: %w", lease.Plan.Outputs()[ports.Score].Name, err)
	}
	// The logits decide, since the sigmoid makes ties of large ones.
	slices.SortStableFunc(ranks, func(a, b rank) int { return cmp.Compare(b.Score, a.Score) })
	for i := range ranks {
		if !request.RawScores {
			ranks[i].Score = float32(1 / (1 + math.Exp(-float64(ranks[i].Score))))
		}
		if request.ReturnText {
			ranks[i].Text = &passages[ranks[i].Index]
		}
	}
	send(c, http.StatusOK, ranks)
	return nil
}

func pairs(plan *dag.Plan, ports catalog.Reranker, query string, passages []string) []dag.Row {
	inputs := plan.Inputs()
	values := []tensor.Tensor(nil)
	if ports.List {
		values = append(values, tensor.Vector(passages).As(inputs[ports.Text].Type.DType))
	} else {
		for _, text := range passages {
			values = append(values, catalog.Text(inputs[ports.Text], text))
		}
	}
	rows := dag.NewRows(len(values), len(inputs))
	shared := catalog.Text(inputs[ports.Query], query)
	for i, row := range rows {
		row.Values[ports.Query] = shared
		row.Values[ports.Text] = values[i]
	}
	return rows
}

// ranksOf pairs each score with the index of its text, among so many.
func ranksOf(rows []dag.Row, ports catalog.Reranker, count int) (ranks []rank, _ error) {
	for _, row := range rows {
		scores := row.Values[ports.Score]
		if scores.Absent() || !ports.List && scores.Len() != 1 {
			return nil, fmt.Errorf("expected a score for each text, but got %s", scores)
		}
		for _, score := range scores.Float32s() {
			if !finite(float64(score)) {
				return nil, errNotFinite
			}
			ranks = append(ranks, rank{Index: len(ranks), Score: score})
		}
	}
	if ports.Indexes >= 0 && !rows[0].Values[ports.Indexes].Absent() {
		indexes := rows[0].Values[ports.Indexes].Int64s()
		if len(indexes) != len(ranks) || slices.ContainsFunc(indexes, func(i int64) bool { return i < 0 || i >= int64(count) }) {
			return nil, fmt.Errorf("the indexes do not name one of the %d texts for each of the %d scores", count, len(ranks))
		}
		for i, index := range indexes {
			ranks[i].Index = int(index)
		}
	} else if len(ranks) != count {
		return nil, fmt.Errorf("it has %d scores for %d texts", len(ranks), count)
	}
	return ranks, nil
}
