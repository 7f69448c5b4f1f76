// Package needs lets a step tell tutti doctor which other programs it would run, through whatever steps wrap it.
package needs

import (
	"context"
	"slices"
	"sync"
)

// Program is another program, or a download, that a step needs.
type Program struct {
	// Name is shown to the user.
	Name string
	// Which tells apart programs of one name that may not work alike.
	Which string
	// Try runs the program without a model, and returns its path. Its error is the one that opening the step would give.
	Try func(context.Context) (string, error)
}

type collector struct {
	mu       sync.Mutex
	programs []Program
}

type collectorKey struct{}

// Collect returns a context for compiling a config, and a function that returns each program noted under it, once.
func Collect(ctx context.Context) (context.Context, func() []Program) {
	c := new(collector)
	return context.WithValue(ctx, collectorKey{}, c), func() []Program {
		c.mu.Lock()
		defer c.mu.Unlock()
		return slices.Clone(c.programs)
	}
}

// Note records that a step needs a program, if ctx comes from Collect, and runs nothing. A step calls Note in its Check.
func Note(ctx context.Context, program Program) {
	c, ok := ctx.Value(collectorKey{}).(*collector)
	if !ok {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	isSame := func(other Program) bool { return other.Name == program.Name && other.Which == program.Which }
	if !slices.ContainsFunc(c.programs, isSame) {
		c.programs = append(c.programs, program)
	}
}
