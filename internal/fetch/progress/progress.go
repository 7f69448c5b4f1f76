// Package progress tells the user that a download is under way.
package progress

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A Bar shows how far one download has come. A failure to draw the bar never fails the download.
type Bar struct {
	bar *progressbar.ProgressBar // nil off a terminal
}

// Download writes one line that announces a download and, on a terminal, draws a bar below it.
// A nil writer is silent, and a negative size is unknown. The caller ends the bar with Done.
func Download(w io.Writer, what string, size int64) Bar {
	if size >= 0 {
		what += " (" + formatSize(size) + ")"
	}
	Say(w, "Downloading %s", what)
	if size <= 0 || !isTerminal(w) {
		return Bar{}
	}
	return Bar{progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetWidth(30),
		progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Set records how many bytes have come in all.
func (b Bar) Set(n int64) {
	if b.bar != nil {
		_ = b.bar.Set64(n)
	}
}

// Done takes the bar off the screen, whether or not the download succeeded.
func (b Bar) Done() {
	if b.bar != nil {
		_ = b.bar.Finish()
	}
}

// Say writes one line, unless w is nil.
func Say(w io.Writer, format string, args ...any) {
	if w != nil {
		_, _ = fmt.Fprintf(w, format+"\n", args...)
	}
}

func formatSize(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1f GB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.0f MB", float64(n)/1e6)
	case n >= 1e3:
		return fmt.Sprintf("%.0f kB", float64(n)/1e3)
	}
	return fmt.Sprintf("%d B", n)
}
