// Package cache answers rows that a pure step or ensemble has answered before.
package cache

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
)

// New returns the top-level key cache, with its defaults.
func New() dag.Cache { return &section{} }

type section struct{}

func (*section) Check(context.Context, dag.Files) error { return nil }
func (*section) Open(context.Context) error             { return nil }
func (*section) Close() error                           { return nil }
func (*section) Wrap(dag.Cacheable) dag.Step {
	return dag.PerRow(func(*dag.Request, dag.Row, *dag.Row) error { return errors.New("caching is not supported yet") })
}
