package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/tutti-gateway/tutti/dag/memory"
)

// leastMemory is below what any process needs. A smaller number has surely lost its unit.
const leastMemory = 32 << 20

// byteSize is the flag --max-memory: a number of bytes, with or without a unit.
type byteSize int64

func (b *byteSize) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	// The parser drops commas, which would turn 1,5GiB into 15.
	if err != nil || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("give a number of bytes, or a size such as 512MiB, 1.5GiB or 2G")
	}
	if bytes < leastMemory {
		return fmt.Errorf("that is %s, and the least is %s", memory.Format(int64(bytes)), memory.Format(leastMemory))
	}
	*b = byteSize(bytes)
	return nil
}

func (b *byteSize) String() string { return strconv.FormatInt(int64(*b), 10) }

func (*byteSize) Type() string { return "bytes" }

// governMemory keeps the process within a budget until stop is called.
func governMemory(budget *memory.Budget) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var governor sync.WaitGroup
	governor.Go(func() { budget.Govern(ctx) })
	return func() {
		cancel()
		governor.Wait()
	}
}

// checkMemory measures the process once its config has loaded, and refuses to serve if it is past its limit already.
func checkMemory(budget *memory.Budget) error {
	budget.Measure()
	usage := budget.Usage()
	held := memory.Format(usage.AtRest)
	limit := memory.Format(budget.Limit())
	// A container's own limit is not checked, since the kernel can make room there by dropping mapped files.
	if usage.AtRest > budget.Limit() && budget.Limit() < memory.SystemLimit() {
		return fmt.Errorf("the config takes %s, and --max-memory is %s: raise it, or use --model-control-mode on-demand", held, limit)
	}
	level := slog.LevelInfo
	if budget.Spare() < 0 {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, "memory", "limit", limit, "at_rest", held,
		"for_requests", memory.Format(int64(usage.Room)), "for_one", memory.Format(int64(usage.PerRequest)))
	return nil
}
