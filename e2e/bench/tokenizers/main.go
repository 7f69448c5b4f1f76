//go:build unix

// Command tokenizers makes one timed pass over some texts with tutti's tokenizer, for compare.py.
//
// Its arguments are a tokenizer.json and a JSON list of texts.
package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// cpuSeconds counts all threads, the garbage collector's too.
func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on wrong arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: tokenizers TOKENIZER TEXTS")
	}
	runtime.GOMAXPROCS(1)
	data, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	var texts []string
	if err := json.Unmarshal(data, &texts); err != nil {
		return err
	}
	start := cpuSeconds()
	tok, err := tokenizer.Load(args[0])
	if err != nil {
		return err
	}
	load, ids := cpuSeconds()-start, make([][]int32, len(texts))
	runtime.GC()
	start = cpuSeconds()
	for i, text := range texts {
		if ids[i], err = tok.IDs(text); err != nil {
			return err
		}
	}
	seconds, digests := cpuSeconds()-start, make([]uint32, len(ids))
	for i := range ids {
		if data, err = binary.Append(data[:0], binary.NativeEndian, ids[i]); err != nil {
			return err
		}
		digests[i] = crc32.ChecksumIEEE(data)
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"load": load, "seconds": seconds, "digests": digests})
}
