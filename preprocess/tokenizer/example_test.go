package tokenizer_test

import (
	"fmt"
	"log"
	"testing/fstest"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

func Example() {
	// For a model on disk, call tokenizer.Load("path/to/model").
	model := fstest.MapFS{"vocab.txt": {Data: []byte("[UNK]\n[CLS]\n[SEP]\ncafe\n##s\nin\nrome\n")}}
	tok, err := tokenizer.LoadFS(model, ".")
	if err != nil {
		log.Fatal(err)
	}

	var e tokenizer.Encoding
	if err := tok.Encode(&e, "Cafés in Rome", tokenizer.Options{MaxLength: 5, Offsets: true}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(e.IDs, e.Offsets, e.Dropped)
	fmt.Println(tok.Decode(e.IDs, true))
	// Output:
	// [1 3 4 5 2] [{0 0} {0 4} {4 5} {6 8} {0 0}] 1
	// cafes in <nil>
}
