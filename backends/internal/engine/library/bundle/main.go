// Command bundle puts ONNX Runtime in the folder of an archive or an image, where the tutti in that folder finds it.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
)

func main() {
	log.SetFlags(0)
	gpu := flag.Bool("gpu", false, "take the CUDA build")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: bundle [-gpu] FOLDER")
	}
	if err := library.Bundle(context.Background(), flag.Arg(0), library.Options{GPU: *gpu, Progress: os.Stderr}); err != nil {
		log.Fatal(err)
	}
}
