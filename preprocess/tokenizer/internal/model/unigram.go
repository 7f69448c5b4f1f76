package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// unknownPenalty is how much less than the worst token an unknown character scores.
const unknownPenalty = 10

var errNoUnknown = errors.New("the text has a character that is not in the vocabulary, and the tokenizer has no unk_id")

// unigram splits a word into the tokens with the highest sum of scores, by the Viterbi algorithm.
type unigram struct {
	*Vocab
	trie         *Trie
	scores       []float64
	unknown      int32 // or -1
	unknownScore float64
	fallback     *fallback
}

// path is the best way to split a word up to some byte: its score and its last token.
type path struct {
	score    float64
	id, size int32 // the size is zero until a way is known
}

func (m *Model) unigram(c *Config) (err error) {
	u := &unigram{
		Vocab:        m.Vocab,
		scores:       c.Vocab.scores,
		unknown:      -1,
		unknownScore: slices.Min(c.Vocab.scores) - unknownPenalty,
	}
	if c.UnknownID != nil {
		u.unknown = *c.UnknownID
		if u.unknown < 0 || int(u.unknown) >= len(u.scores) {
			return fmt.Errorf("unk_id is %d, but the vocabulary has %d tokens", u.unknown, len(u.scores))
		}
	}
	if c.ByteFallback {
		u.fallback = m.fallback()
	}
	u.trie, err = m.trie()
	m.split = u.split
	m.Verbatim = u.unknown
	return err
}

// improve replaces the path if the given one scores higher, and reports whether it did. The earlier one wins a tie.
func (p *path) improve(score float64, id int32, size int) bool {
	if p.size != 0 && score <= p.score {
		return false
	}
	*p = path{score: score, id: id, size: int32(size)}
	return true
}

func (u *unigram) split(w *Work, word []byte) error {
	w.paths = append(w.paths[:0], make([]path, len(word)+1)...)
	best := w.paths
	for start := 0; start < len(word); {
		r, size := ucd.Decode(word, start)
		soFar := best[start].score
		edge := u.trie.edges.find(edgeKey(0, r))
		// A character that is no token by itself counts as unknown. Without an unk_id, that fails if it is the best path so far.
		isUnknown := edge == nil || edge.value < 0
		if isUnknown && best[start+size].improve(soFar+u.unknownScore, u.unknown, size) && u.unknown < 0 {
			return errNoUnknown
		}
		for end := start + size; edge != nil; {
			if edge.value >= 0 {
				best[end].improve(soFar+u.scores[edge.value], edge.value, end-start)
			}
			if end == len(word) {
				break
			}
			r, n := ucd.Decode(word, end)
			edge = u.trie.edges.find(edgeKey(edge.child, r))
			end += n
		}
		start += size
	}
	u.emitBest(w, word, best)
	return nil
}

// emitBest emits the tokens of the best path, which it traces back from the end of the word.
func (u *unigram) emitBest(w *Work, word []byte, best []path) {
	first := len(w.ids)
	for end := len(word); end > 0; {
		id := best[end].id
		start := end - int(best[end].size)
		if id == u.unknown {
			for start > 0 && best[start].id == id {
				start -= int(best[start].size)
			}
			u.emitUnknown(w, word, start, end)
		} else {
			w.emit(id, start, end)
		}
		end = start
	}
	slices.Reverse(w.ids[first:])
	slices.Reverse(w.spans[first:])
}

// emitUnknown emits, backwards, the tokens of a run of unknown characters. They all span the whole run.
func (u *unigram) emitUnknown(w *Work, word []byte, start, end int) {
	run := word[start:end]
	switch id := u.ID(run); {
	case id >= 0:
		w.emit(id, start, end)
	case u.fallback.covers(run):
		for _, b := range slices.Backward(run) {
			w.emit(u.fallback[b], start, end)
		}
	default:
		w.emit(u.unknown, start, end)
	}
}
