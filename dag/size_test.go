package dag

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/tensor"
)

func TestWhatRowsShareIsCountedAndCopiedOnce(t *testing.T) {
	text := strings.Repeat("a", 1<<20)
	numbers := tensor.Zeros(tensor.Uint8, 1<<20)
	rows := NewRows(100, 2)
	for i := range rows {
		rows[i].Values[0] = tensor.Scalar(text)
		rows[i].Values[1] = numbers.Slice(0, i, numbers.Len())
	}
	before := SizeOf(rows)
	cloneValues(rows, nil)
	if after := SizeOf(rows); before>>20 != 2 || after>>20 != 4 { // the first row's are copies
		t.Errorf("they take %d bytes, and %d once they are copied", before, after)
	}
}
