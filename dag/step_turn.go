package dag

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/tensor"
)

// Until it has been timed, the work on a row is guessed from its size: text is parsed, and numbers are only copied or added.
const (
	timePerTextByte = 32 * time.Nanosecond
	timePerNumber   = time.Nanosecond
)

// PerLongRow is a PerRow whose work on a single row may be long. The function calls the turn's Check as it goes, and
// returns any error of that.
type PerLongRow func(t *turn.Turn, req *Request, in Row, out *Row) error

// Run implements Step.
func (f PerLongRow) Run(ctx context.Context, req *Request) ([]Row, error) {
	t := turn.Shared.Begin(ctx, req.Caller.Priority)
	return PerRow(func(req *Request, in Row, out *Row) error { return f(&t, req, in, out) }).runInTurn(ctx, &t, req)
}

// Open returns f, so that it can be the Open of a signature that has nothing to load.
func (f PerLongRow) Open(context.Context) (Step, error) { return f, nil }

// startRow is called before each row of a call. It waits for a core if the call is heavy, and fails once the context has ended.
func startRow(ctx context.Context, t *turn.Turn, rows []Row, row int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if row == 0 {
		if err := t.Expect(guessTime(rows)); err != nil {
			return err
		}
	}
	if len(rows) == 1 { // which spares most requests a look at the clock
		return nil
	}
	return t.Check()
}

func guessTime(rows []Row) (work time.Duration) {
	for i := range rows {
		work += guessValuesTime(rows[i].Values)
		for _, piece := range rows[i].Pieces {
			work += guessValuesTime(piece)
		}
	}
	return work
}

func guessValuesTime(values []tensor.Tensor) (work time.Duration) {
	for i := range values {
		if values[i].DType().IsText() {
			work += time.Duration(values[i].Size()) * timePerTextByte
		} else {
			work += time.Duration(values[i].Len()) * timePerNumber
		}
	}
	return work
}
