package v2codec

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"sync"

	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // registers itself

	"github.com/tutti-gateway/tutti/kserve"
)

// grpc-go has gzip but not deflate, which NVIDIA's clients offer, and takes compressors only by registration.
func init() {
	if encoding.GetCompressor(kserve.Deflate) == nil {
		encoding.RegisterCompressor(grpcDeflate{})
	}
}

type grpcDeflate struct{}

func (grpcDeflate) Name() string { return kserve.Deflate }

func (grpcDeflate) Compress(w io.Writer) (io.WriteCloser, error) {
	return newPooled(kserve.Deflate, w), nil
}

func (grpcDeflate) Decompress(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressors pools the writers of each encoding, since each holds a megabyte of tables.
var compressors = map[string]*sync.Pool{
	kserve.Gzip: {New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // only a bad level fails
		return w
	}},
	kserve.Deflate: {New: func() any {
		w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
		return w
	}},
}

// pooledCompressor is a compressor that goes back to its pool on Close.
type pooledCompressor struct {
	compressor
	pool *sync.Pool
}

func newPooled(encoding string, w io.Writer) *pooledCompressor {
	pool := compressors[encoding]
	p := &pooledCompressor{compressor: pool.Get().(compressor), pool: pool}
	p.Reset(w)
	return p
}

func (p *pooledCompressor) Close() error {
	err := p.compressor.Close()
	p.Reset(nil)
	p.pool.Put(p.compressor)
	p.compressor = nil
	return err
}

func decompress(encoding string, packed []byte) (io.Reader, error) {
	if encoding == kserve.Gzip {
		return gzip.NewReader(bytes.NewReader(packed))
	}
	return zlib.NewReader(bytes.NewReader(packed))
}
