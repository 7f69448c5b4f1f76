//go:build unix

// Command tokenizers makes one timed pass over some texts with tutti's tokenizer, for compare.py.
//
// Its arguments are a tokenizer.json and a JSON list of texts. The pass has as many threads as GOMAXPROCS says.
package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/e2e/bench/internal/cpu"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: tokenizers TOKENIZER TEXTS")
	}
	data, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	var texts []string
	if err := json.Unmarshal(data, &texts); err != nil {
		return err
	}

	start := cpu.Seconds()
	tok, err := tokenizer.Load(args[0])
	if err != nil {
		return err
	}
	load := cpu.Seconds() - start

	ids := make([][]int32, len(texts))
	runtime.GC()
	start = cpu.Seconds()
	began := time.Now()
	if err := tokenizeAll(tok, texts, ids); err != nil {
		return err
	}
	seconds := cpu.Seconds() - start
	wall := time.Since(began).Seconds()

	digests := make([]uint32, len(ids))
	for i := range ids {
		data, err = binary.Append(data[:0], binary.NativeEndian, ids[i])
		if err != nil {
			return err
		}
		digests[i] = crc32.ChecksumIEEE(data)
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"load": load, "seconds": seconds, "wall": wall, "digests": digests})
}

// tokenizeAll fills ids with the tokens of each text. Every thread takes an equal share of the texts.
func tokenizeAll(tok *tokenizer.Tokenizer, texts []string, ids [][]int32) error {
	var group errgroup.Group
	threads := runtime.GOMAXPROCS(0)
	for thread := range threads {
		first := thread * len(texts) / threads
		end := (thread + 1) * len(texts) / threads
		group.Go(func() (err error) {
			for i := first; i < end; i++ {
				ids[i], err = tok.IDs(texts[i])
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
