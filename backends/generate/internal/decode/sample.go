package decode

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
)

// Sampling says how a row's tokens are chosen. The filters apply in the order of the fields, as in transformers.
type Sampling struct {
	// Temperature divides the logits. At zero the likeliest token is taken, and the other fields are unused.
	Temperature float64
	// TopK, if not zero, keeps that many tokens, and any that tie with the last of them.
	TopK int
	// TopP, if below one, keeps the fewest tokens that hold this much of the probability.
	TopP float64
	Seed uint64
}

var errNotFinite = errors.New("the model's logits are not finite, so its numbers have overflowed: use precision fp32")

// A sampler chooses the tokens of one row. It draws one number for each, from a stream of the row's own.
type sampler struct {
	Sampling
	random *rand.Rand
}

func newSampler(s Sampling) sampler {
	if s.Temperature == 0 {
		return sampler{Sampling: s}
	}
	// ChaCha gives unrelated streams for neighbouring seeds, and Go promises not to change them.
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], s.Seed)
	return sampler{Sampling: s, random: rand.New(rand.NewChaCha8(key))}
}

type candidate struct {
	id     int32
	weight float32 // first the logit, and then the probability relative to the likeliest token's
}

// choose returns the next token. scratch is memory that calls may share, one after the other.
func (s sampler) choose(logits []float32, scratch *[]candidate) (int32, error) {
	best := kernels.ArgMax(logits)
	top := logits[best]
	if math.IsNaN(float64(top)) || math.IsInf(float64(top), 0) {
		return 0, errNotFinite
	}
	if s.Temperature == 0 {
		return int32(best), nil
	}

	// A token this far behind is too unlikely to change a sum of probabilities.
	floor := top - float32(40*s.Temperature)
	kept := (*scratch)[:0]
	for id, logit := range logits {
		if logit >= floor {
			kept = append(kept, candidate{int32(id), logit})
		}
	}
	*scratch = kept
	if s.TopK > 0 && s.TopK < len(kept) {
		kept = atLeast(kept, kthLargest(kept, s.TopK))
	}
	for i, c := range kept {
		kept[i].weight = float32(math.Exp((float64(c.weight) - float64(top)) / s.Temperature))
	}
	if s.TopP < 1 {
		kept = nucleus(kept, s.TopP)
	}

	left := s.random.Float64() * mass(kept)
	for _, c := range kept {
		left -= float64(c.weight)
		if left < 0 {
			return c.id, nil
		}
	}
	return int32(best), nil
}

// mass returns the sum of the candidates' weights.
func mass(candidates []candidate) (sum float64) {
	for _, c := range candidates {
		sum += float64(c.weight)
	}
	return sum
}

func atLeast(candidates []candidate, least float32) []candidate {
	return slices.DeleteFunc(candidates, func(c candidate) bool { return c.weight < least })
}

// kthLargest returns the kth largest weight. It sorts only the few that beat the kth of those before them.
func kthLargest(candidates []candidate, k int) float32 {
	kth := float32(math.Inf(-1))
	leaders := make([]float32, 0, 2*k)
	trim := func() {
		slices.SortFunc(leaders, func(a, b float32) int { return cmp.Compare(b, a) })
		leaders = leaders[:k]
		kth = leaders[k-1]
	}
	for _, c := range candidates {
		if c.weight < kth {
			continue
		}
		leaders = append(leaders, c.weight)
		if len(leaders) == 2*k {
			trim()
		}
	}
	trim()
	return kth
}

// nucleus returns the likeliest candidates that together hold a share of the mass.
func nucleus(candidates []candidate, share float64) []candidate {
	total := mass(candidates)
	// Tokens below this weight are outside even if all are as heavy, which leaves few to sort.
	candidates = atLeast(candidates, float32((1-share)*total/float64(len(candidates))))
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id))
	})
	left := share * total
	for i, c := range candidates {
		left -= float64(c.weight)
		if left <= 0 {
			return candidates[:i+1]
		}
	}
	return candidates
}
