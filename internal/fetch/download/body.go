package download

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const bufferBytes = 64 << 10

// A readError is a failure to read a response. Unlike a failure to write to the disk, it is worth a retry.
type readError struct{ error }

// copyBody copies a body, which must have exactly size bytes. A size of -1 is unknown.
func copyBody(w io.Writer, body io.Reader, size int64) error {
	buffer := make([]byte, bufferBytes)
	var copied int64
	for {
		n, err := body.Read(buffer)
		copied += int64(n)
		if size >= 0 && copied > size {
			return fmt.Errorf("the server sent more than the %d bytes that it announced", size)
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		if err == nil {
			continue
		}
		endedUnsized := size < 0 && errors.Is(err, io.EOF)
		if copied == size || endedUnsized {
			return nil
		}
		return readError{err}
	}
}

// A watchedBody runs its watchdog only while it is being read, since a slow disk is not a silent server.
type watchedBody struct {
	io.ReadCloser
	watchdog *time.Timer
	silence  time.Duration
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.silence)
	defer b.watchdog.Stop()
	return b.ReadCloser.Read(p)
}

type countingWriter struct {
	io.Writer
	written int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.written += int64(n)
	return n, err
}

// A fileWriter fills a file from its start.
type fileWriter struct {
	file       *os.File
	written    int64
	onProgress func(written int64)
}

func (w *fileWriter) Write(p []byte) (int, error) {
	n, err := w.file.WriteAt(p, w.written)
	w.written += int64(n)
	w.onProgress(w.written)
	return n, err
}

// rewind empties the file, for a download that starts again.
func (w *fileWriter) rewind() error {
	w.written = 0
	return w.file.Truncate(0)
}
