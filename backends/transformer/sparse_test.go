package transformer_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// maskedModel has more words than the head takes at once. The tests in e2e hold it to the answers of sentence-transformers.
func maskedModel() string {
	return filepath.Join(testenv.Root(), "e2e", "testdata", "models", "sparse-distilbert")
}

func TestTheSparseHeadLeavesOutMaskedTokens(t *testing.T) {
	row := func(ids, mask []int64) reference {
		return reference{Inputs: map[string][]int64{"input_ids": ids, "attention_mask": mask}}
	}
	mask := []int64{0, 1, 1, 0, 1}
	first := row([]int64{5, 6, 7, 8, 9}, mask)
	otherWhereMasked := row([]int64{50, 6, 7, 80, 9}, mask)
	full := row([]int64{1, 2, 3, 4, 5, 6, 7}, slices.Repeat([]int64{1}, 7))

	for _, pooling := range []string{"max", "sum"} {
		var exact []float32
		for _, precision := range []string{"fp32", "auto"} {
			keys := "head: sparse, sparse_pooling: " + pooling + ", precision: " + precision
			plan := dagtest.Open(t, config(maskedModel(), keys, "weights"), kind)
			if exact == nil {
				exact = runPadded(t, plan, len(mask), first)[0].Values[0].Float32s()
			}
			got := runPadded(t, plan, 7, full, otherWhereMasked)[1].Values[0].Float32s()
			if slices.Max(exact) == 0 || !slices.EqualFunc(got, exact, func(a, b float32) bool { return math.Abs(float64(a-b)) < 2e-3 }) {
				t.Errorf("%s: masked tokens, padding or another row have changed the weights", keys)
			}
		}
	}
}

func TestTheSparseHeadIsRefusedWhereItCannotRun(t *testing.T) {
	for _, c := range [][3]string{
		{maskedModel(), "head: embedding, sparse_pooling: sum", "only for head: sparse"},
		{maskedModel(), "", "a SpladePooling module"},
		{tiny("bert-embedding"), "head: sparse", "no tensor \"cls.predictions.transform.dense.weight\""},
	} {
		_, err := dagtest.Load(t, config(c[0], c[1], "weights"), kind)
		dagtest.ExpectError(t, err, c[2])
	}
}
