package static

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/x448/float16"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// tokensAtOnce is how many vectors are added between two looks at the turn.
	tokensAtOnce = 1024
	// maxPooledTokens is the size up to which a scratch is kept for another row.
	maxPooledTokens = 1 << 14
	// scratchPerByte is what the tokenizer may work in for each byte of a longer text, as when every one is a token.
	scratchPerByte = 24
)

// An embedder is an open step of the kind static.
type embedder struct {
	tokenizer *tokenizer.Tokenizer
	rules     rules
	table     *table
}

// A scratch is the memory that one row works in.
type scratch struct {
	tokens  tokenizer.Encoding
	rows    [tokensAtOnce]int32
	weights [tokensAtOnce]float32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (e *embedder) run(t *turn.Turn, req *dag.Request, in dag.Row, out *dag.Row) error {
	s, _ := scratches.Get().(*scratch)
	defer func() {
		if cap(s.tokens.IDs) <= maxPooledTokens {
			scratches.Put(s)
		}
	}()
	if err := e.tokenize(req, tensor.Values[string](in.Values[0])[0], &s.tokens, out); err != nil {
		return err
	}

	vector := make([]float32, e.table.vectors.Width)
	count := 0
	for ids := range slices.Chunk(s.tokens.IDs, tokensAtOnce) {
		count += e.add(vector, ids, s)
		if len(ids) < tokensAtOnce {
			break
		}
		if err := t.Check(); err != nil {
			return err
		}
	}
	e.finish(vector, count)
	out.Values[0] = tensor.Vector(vector)
	return nil
}

// tokenize fills tokens, and notes in out whether the text was cut.
func (e *embedder) tokenize(req *dag.Request, whole string, tokens *tokenizer.Encoding, out *dag.Row) error {
	text := firstChars(whole, e.rules.maxChars)
	if len(text) > maxPooledTokens {
		if err := req.Charge(len(text) * scratchPerByte); err != nil {
			return err
		}
	}
	if err := e.tokenizer.Encode(tokens, text, e.rules.options); err != nil {
		if len(text) > tokenizer.MaxTextBytes {
			return dag.Errorf(dag.TooLarge, "%w", err)
		}
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	if req.Caller.Tokens != nil {
		req.Caller.Tokens.Add(int64(len(tokens.IDs)))
	}

	kept := len(tokens.IDs)
	switch {
	case len(text) < len(whole): // of which the rest has not been counted
		out.Notes = append(out.Notes, dag.Note{Kind: dag.Truncated, Message: fmt.Sprintf("cut to %d tokens", kept)})
	case tokens.Dropped > 0:
		message := fmt.Sprintf("cut from %d tokens to %d", kept+tokens.Dropped, kept)
		out.Notes = append(out.Notes, dag.Note{Kind: dag.Truncated, Message: message})
	}
	return nil
}

// firstChars returns the start of a text. A limit of 0 is none.
func firstChars(text string, limit int) string {
	if limit == 0 {
		return text
	}
	// No character is shorter than a byte, so as many bytes as there are characters left can be counted at once.
	end := 0
	for limit > 0 && len(text)-end > limit {
		next := end + limit
		for next < len(text) && !utf8.RuneStart(text[next]) {
			next++
		}
		limit -= utf8.RuneCountInString(text[end:next])
		end = next
	}
	if limit > 0 {
		return text
	}
	return text[:end]
}

// add adds the vectors of up to tokensAtOnce tokens to sum, and returns how many of them count.
func (e *embedder) add(sum []float32, ids []int32, s *scratch) (count int) {
	for _, id := range ids {
		if id == e.rules.dropped {
			continue
		}
		s.rows[count] = id
		s.weights[count] = 1
		if e.table.rows != nil {
			s.rows[count] = e.table.rows[id]
		}
		if e.table.weights != nil {
			s.weights[count] = e.table.weights[id]
		}
		count++
	}
	e.table.vectors.AddRows(sum, s.rows[:count], s.weights[:count])
	return count
}

// finish turns the sum of some vectors into the answer.
func (e *embedder) finish(sum []float32, count int) {
	const shortest = 1e-12 // by which both libraries divide a mean that is shorter still
	divisor := float64(max(count, 1))
	if e.rules.normalize {
		var squares float64
		for _, v := range sum {
			squares += float64(v) * float64(v)
		}
		divisor = max(math.Sqrt(squares), shortest*divisor)
	}
	factor := float32(1 / divisor)
	for i := range sum {
		sum[i] *= factor
	}
	if e.rules.roundsToHalf {
		for i, v := range sum {
			sum[i] = float16.Fromfloat32(v).Float32()
		}
	}
}
