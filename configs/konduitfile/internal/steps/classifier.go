package steps

import (
	"context"
	"math"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/instrument"
	"github.com/tutti-gateway/tutti/postprocess/classify"
	"github.com/tutti-gateway/tutti/tensor"
)

var classifiedRows = instrument.Counter("tutti.classifier.rows", "{row}",
	"The rows that Konduit's CLASSIFIER_OUTPUT has labelled, by their best label.")

// maxCounted bounds the unlabelled classes that the metric counts apart, since a caller may choose how many there are.
const maxCounted = 1024

// placeholderLabels are the labels that `tutti config` writes. Each is its class's index, so they stand for no labels.
var placeholderLabels = []string{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}

// classifier is the step CLASSIFIER_OUTPUT.
type classifier struct {
	InputName   string   `key:"inputName" doc:"The scores, as [C] or [B,C]. Left out, the only array."`
	ReturnLabel bool     `key:"returnLabel" doc:"Adds the label of the best class."`
	ReturnIndex bool     `key:"returnIndex" doc:"Adds its index."`
	ReturnProb  bool     `key:"returnProb" doc:"Adds its score, as it came."`
	LabelName   string   `key:"labelName" doc:"The key of the label."`
	IndexName   string   `key:"indexName" doc:"The key of the index."`
	ProbName    string   `key:"probName" doc:"The key of the score."`
	Labels      []string `key:"labels" doc:"A name for each class. Left out, its index."`
	TopN        int      `key:"topN" min:"0" doc:"Above 1, gives lists of this many classes, from the best down."`
	All         bool     `key:"allProbabilities" doc:"Adds all scores, under allProbabilities."`
}

func newClassifier() dag.Config {
	return &classifier{
		ReturnLabel: true,
		ReturnIndex: true,
		ReturnProb:  true,
		LabelName:   "label",
		IndexName:   "index",
		ProbName:    "prob",
	}
}

func (c *classifier) Check(context.Context, *dag.Site) (dag.Signature, error) {
	if c.InputName == "inputName (optional)" { // as `config` writes it
		c.InputName = ""
	}
	if slices.Equal(c.Labels, placeholderLabels) {
		c.Labels = nil
	}
	return perRecord(c.run).impureSignature(), nil
}

func (c *classifier) run(ctx context.Context, req *dag.Request, in record.Record) (record.Record, error) {
	scores, key, err := record.Get[tensor.Tensor](in, c.InputName)
	if err != nil {
		return in, err
	}
	if err := c.checkShape(key, scores); err != nil {
		return in, err
	}
	classes := scores.Dim(scores.Rank() - 1)

	var probs, indexes, labels, allScores []any
	var best []int
	for row := range slices.Chunk(scores.Float64s(), classes) {
		if slices.ContainsFunc(row, math.IsNaN) {
			return in, invalidf("key %q has a score that is not a number", key)
		}
		top := classify.Top(row, max(1, c.TopN))
		probs = append(probs, ranked(c, top, func(class int) float64 { return row[class] }))
		indexes = append(indexes, ranked(c, top, func(class int) int64 { return int64(class) }))
		labels = append(labels, ranked(c, top, c.label))
		allScores = append(allScores, tensor.Vector(row))
		best = append(best, top[0])
	}
	c.count(ctx, req.Scope.Metrics, best)

	add := func(wanted bool, key string, values []any) {
		if wanted {
			in = in.With(key, oneOrList(values))
		}
	}
	add(c.ReturnProb, c.ProbName, probs)
	add(c.ReturnIndex, c.IndexName, indexes)
	add(c.ReturnLabel, c.LabelName, labels)
	add(c.All, "allProbabilities", allScores)
	return in, nil
}

func (c *classifier) checkShape(key string, scores tensor.Tensor) error {
	rank := scores.Rank()
	if scores.DType().IsText() || rank < 1 || rank > 2 || scores.Dim(rank-1) == 0 {
		return invalidf("key %q: expected scores as [classes] or [rows,classes], but got %s", key, scores)
	}
	classes := scores.Dim(rank - 1)
	rows := scores.Len() / classes
	if rows*max(1, min(c.TopN, classes)) > maxRows {
		return dag.Errorf(dag.TooLarge, "key %q has %d rows, and the limit is %d results", key, rows, maxRows)
	}
	if len(c.Labels) > 0 && len(c.Labels) != classes {
		return invalidf("key %q has %d classes, and there are %d labels: give labels a name for each class, or leave it out",
			key, classes, len(c.Labels))
	}
	return nil
}

// ranked returns the value that describe gives for a row's best class or, with topN, a list for its best few.
func ranked[T any](c *classifier, top []int, describe func(class int) T) any {
	if c.TopN <= 1 {
		return describe(top[0])
	}
	values := make([]T, len(top))
	for i, class := range top {
		values[i] = describe(class)
	}
	return record.ListOf(values...)
}

func (c *classifier) label(class int) string {
	if len(c.Labels) == 0 {
		return strconv.Itoa(class)
	}
	return c.Labels[class]
}

// count adds each row's best class to the metric classifiedRows.
func (c *classifier) count(ctx context.Context, metrics *dag.Metrics, classes []int) {
	for _, class := range classes {
		label := "other"
		if len(c.Labels) > 0 || class < maxCounted {
			label = c.label(class)
		}
		classifiedRows.Add(ctx, 1, metrics.Attributes(), metric.WithAttributes(attribute.String("tutti.label", label)))
	}
}
