package tokenize

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
)

// groupBytes is the amount of text that is worth a goroutine of its own: about half a millisecond of work.
const groupBytes = 16 << 10

// parallelRows is a dag.PerRow that spreads the rows of a large request over all cores, since one core cannot keep
// a GPU busy.
type parallelRows dag.PerRow

func (f parallelRows) Open(context.Context) (dag.Step, error) { return f, nil }

func (f parallelRows) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if len(req.Rows) == groupSize(req.Rows) {
		return dag.PerRow(f).Run(ctx, req)
	}
	rows := make([]dag.Row, len(req.Rows))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from := 0; from < len(rows); {
		subset := req.Range(from, from+groupSize(req.Rows[from:]))
		from += len(subset.Rows)
		group.Go(func() (err error) {
			defer dag.Recover(&err)
			answers, err := subset.Run(ctx, dag.PerRow(f))
			subset.PutBack(rows, answers)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return rows, nil
}

// groupSize returns how many of the first rows go to one goroutine.
func groupSize(rows []dag.Row) int {
	bytes := 0
	for i, row := range rows {
		if bytes >= groupBytes {
			return i
		}
		for _, text := range row.Values {
			bytes += text.Size()
		}
	}
	return len(rows)
}
