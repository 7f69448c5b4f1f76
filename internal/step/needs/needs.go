// Package needs lets a step tell tutti doctor which other programs it would run, through whatever steps wrap it.
package needs

import (
	"context"
	"slices"
	"sync"
)

// Program is one that a step needs.
type Program struct {
	// Name is for people. Which tells apart those of one name that may not work alike.
	Name, Which string
	// Try runs it without a model, and returns its path. Its error is the one that opening the step would give.
	Try func(context.Context) (string, error)
}

type list struct {
	mu       sync.Mutex
	programs []Program
}

type key struct{}

// Collect returns a context for compiling a config, and a function that returns each program noted under it, once.
func Collect(ctx context.Context) (context.Context, func() []Program) {
	l := new(list)
	return context.WithValue(ctx, key{}, l), func() []Program {
		l.mu.Lock()
		defer l.mu.Unlock()
		return slices.Clone(l.programs)
	}
}

// Note is for a step's Check. It runs nothing.
func Note(ctx context.Context, p Program) {
	l, ok := ctx.Value(key{}).(*list)
	if !ok {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(l.programs, func(other Program) bool { return other.Name == p.Name && other.Which == p.Which }) {
		l.programs = append(l.programs, p)
	}
}
