package tokenize

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/dag"
)

// shareBytes is the text that is worth a goroutine of its own: about half a millisecond of work.
const shareBytes = 16 << 10

// onAllCores is a dag.PerRow that deals out the rows of a large request, since one core cannot keep a GPU busy.
type onAllCores dag.PerRow

func (f onAllCores) Open(context.Context) (dag.Step, error) { return f, nil }

func (f onAllCores) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if len(req.Rows) == shareSize(req.Rows) {
		return dag.PerRow(f).Run(ctx, req)
	}
	rows := make([]dag.Row, len(req.Rows))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for next := 0; next < len(rows); {
		from := next
		share := *req
		next += shareSize(req.Rows[from:])
		share.Rows = req.Rows[from:next]
		group.Go(func() (err error) {
			defer dag.Recover(&err)
			answers, err := dag.PerRow(f).Run(ctx, &share)
			copy(rows[from:], answers)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return rows, nil
}

// shareSize returns how many of the first rows make a share.
func shareSize(rows []dag.Row) int {
	bytes := 0
	for i, row := range rows {
		if bytes >= shareBytes {
			return i
		}
		for _, text := range row.Values {
			bytes += text.Size()
		}
	}
	return len(rows)
}
