package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// rowBar shows progress on standard error, and keeps out of the way of the answers if they go to the terminal too.
type rowBar struct {
	io.Writer
	bar            *progressbar.ProgressBar
	size           int64 // -1 for a pipe
	sharesTerminal bool  // the answers go to the terminal too
}

func newRowBar(out io.Writer, file *os.File) *rowBar {
	b := &rowBar{Writer: out, size: -1, sharesTerminal: term.IsTerminal(int(os.Stdout.Fd()))}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		b.size = info.Size()
	}
	b.bar = progressbar.NewOptions64(b.size,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSpinnerType(9),
		progressbar.OptionClearOnFinish(),
	)
	return b
}

// A bar that cannot be drawn is no reason to stop, so its errors are dropped.

func (b *rowBar) Write(p []byte) (int, error) {
	if b.sharesTerminal {
		_ = b.bar.Clear()
	}
	return b.Writer.Write(p)
}

func (b *rowBar) show(rows int, offset int64) {
	b.bar.Describe(fmt.Sprint(rows, " rows"))
	if b.size > 0 {
		offset = min(offset, b.size)
	}
	_ = b.bar.Set64(offset)
}

func (b *rowBar) done() { _ = b.bar.Finish() }
