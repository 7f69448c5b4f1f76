// Package datafile reads users' data as they save or type it: lines of text, tables and JSON.
//
// Every reader streams: it holds one record, and waits for no input that the record does not need.
//
// Start at Lines, on which the rest is built. Table is tutti's one reader of CSV and its relatives, Column turns a
// table's cells into tensors, and Values reads JSON. FindTable, IsHeader and CheckFormat tell what a file holds.
package datafile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// startBytes is how much of a file can be looked at before it is read.
const startBytes = 64 << 10

// Lines reads a text file line by line. Lines may end in LF, CRLF or CR.
type Lines struct {
	in     *bufio.Reader
	limit  int
	number int    // of the last line that was read
	inLine bool   // the last fragment did not end its line
	line   []byte // reused from one line to the next
	unread []byte // whole lines that were put back
	err    error
}

// NewLines returns a reader whose lines and records may have limit bytes each.
func NewLines(in io.Reader, limit int) *Lines {
	return &Lines{in: bufio.NewReaderSize(&lfReader{in: textfile.Reader(in)}, startBytes), limit: limit}
}

// Start returns what has arrived of the file, without consuming it, and waits only for the first line that is not
// blank. The result is valid until the next read.
func (l *Lines) Start() []byte {
	for {
		start, _ := l.in.Peek(l.in.Buffered())
		if bytes.IndexByte(bytes.TrimLeft(start, " \t\n"), '\n') >= 0 {
			return start
		}
		if all, err := l.in.Peek(len(start) + 1); err != nil {
			return all // a later read meets the error again
		}
	}
}

// Next returns the next line without its end, or false when there is none. The line is valid until the next read.
func (l *Lines) Next() ([]byte, bool) {
	l.line = l.line[:0]
	for {
		fragment := l.nextFragment()
		if fragment == nil {
			return l.line, len(l.line) > 0 && l.err == nil
		}
		text, ended := bytes.CutSuffix(fragment, []byte("\n"))
		if len(l.line)+len(text) > l.limit {
			l.err = fmt.Errorf("line %d is longer than the limit of %d bytes", l.number, l.limit)
			return nil, false
		}
		l.line = append(l.line, text...)
		if ended {
			return l.line, true
		}
	}
}

// Number returns the number of the last line that was read, counted from 1.
func (l *Lines) Number() int { return l.number }

// Err returns the error that ended the reading early, or nil.
func (l *Lines) Err() error { return l.err }

// nextFragment returns the rest of a line with its end, or as much of it as the buffer holds, or nil if there is no
// more.
func (l *Lines) nextFragment() []byte {
	if l.err != nil {
		return nil
	}
	if end := bytes.IndexByte(l.unread, '\n'); end >= 0 {
		line := l.unread[:end+1]
		l.unread = l.unread[end+1:]
		l.number++
		return line
	}
	fragment, err := l.in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		l.err = err
		return nil
	}
	if len(fragment) == 0 {
		return nil
	}
	if !l.inLine {
		l.number++
		fragment = textfile.TrimBOM(fragment) // cat leaves a mark for each file that it joins
	}
	l.inLine = err != nil
	return fragment
}

// putBack undoes the reading of the last lines, each of which is given with its end.
func (l *Lines) putBack(lines []byte) {
	l.number -= bytes.Count(lines, []byte("\n"))
	l.unread = append(lines, l.unread...)
}

// lfReader turns CRLF and CR into LF, without waiting to see what follows a CR.
type lfReader struct {
	in      io.Reader
	afterCR bool
}

func (r *lfReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	if !r.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			out = append(out, '\n')
		case c != '\n' || !r.afterCR:
			out = append(out, c)
		}
		r.afterCR = c == '\r'
	}
	return len(out), err
}
