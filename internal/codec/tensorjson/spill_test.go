package tensorjson

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/tensor"
)

// partWriter keeps what it is given, and fails once it has some bytes.
type partWriter struct {
	bytes.Buffer
	longest, failAt int
}

func (w *partWriter) Write(p []byte) (int, error) {
	w.longest = max(w.longest, len(p))
	if w.failAt > 0 && w.Len() >= w.failAt {
		return 0, io.ErrClosedPipe
	}
	return w.Buffer.Write(p)
}

func TestASpillerWritesWhatAppendGivesInShortParts(t *testing.T) {
	floats := make([]float32, 300_000)
	for i := range floats {
		floats[i] = -1 / float32(i+3)
	}
	for _, value := range []tensor.Tensor{
		{}, tensor.Scalar("a"), tensor.Zeros(tensor.String, 0), tensor.Zeros(tensor.FP32, 3, 0), tensor.Zeros(tensor.Bool, 2*runElements),
		tensor.Vector(floats), tensor.New(floats, 100_000, 3), tensor.New(floats, 2, 3, 50_000),
		tensor.New(slices.Repeat([]string{"a\"b"}, 100_000), 2, 50_000),
		tensor.Vector(slices.Repeat([]string{"\xff"}, 50_000)).As(tensor.Bytes),
	} {
		var out partWriter
		s := &Spiller{To: &out}
		err := s.Finish(s.Append([]byte("x"), value))
		if want := Append([]byte("x"), value); err != nil || !bytes.Equal(out.Bytes(), want) || out.longest > 2*spillBytes {
			t.Errorf("%s: %d bytes for %d, in parts of up to %d: %v", value, out.Len(), len(want), out.longest, err)
		}
		if size := EncodedSize(value); size < out.Len()*9/10 {
			t.Errorf("%s takes %d bytes, and was to take %d", value, out.Len(), size)
		}
	}

	s := &Spiller{To: &partWriter{failAt: 1}}
	if rest := s.Append(nil, tensor.Vector(floats)); s.Err == nil || len(rest) > 2 {
		t.Errorf("after %v, it went on to make %d bytes", s.Err, len(rest))
	}
}
