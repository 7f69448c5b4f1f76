package seq2seq

import (
	"math/bits"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

// leastRoom is the fewest tokens that a slot has room for. It spares short answers the first few copies to a larger cache.
const leastRoom = 32

// A cache holds the keys and values of a batch's rows on the model's device, where the model reads and writes them in place.
// It grows and shrinks with its rows, up to maxSlots rows of maxRoom tokens.
//
// A slot has nothing left of an earlier row. A GPU multiplies what lies past a row's length by zero, which would keep a NaN.
type cache struct {
	allocate          func(floats int) (engine.Block, error)
	heads, headSize   int
	maxSlots, maxRoom int

	// planes are each layer's keys and then its values, each as [slots, heads, room, headSize].
	// The rows fill the first slots.
	planes      []engine.Block
	slots, room int
	lengths     []int32 // of each row, in tokens
}

// runs returns the tokens of each head of a plane, from a row on.
func (c *cache) runs(plane engine.Block, row int) engine.Runs {
	stride := c.room * c.headSize
	return engine.Runs{Block: plane, Start: row * c.heads * stride, Stride: stride}
}

// fit makes the cache suit a number of rows, of which the longest is about to have that many tokens.
func (c *cache) fit(rows, tokens int) error {
	old := *c
	c.slots = resize(c.slots, rows, c.maxSlots)
	c.room = resize(c.room, max(tokens, leastRoom), c.maxRoom)
	if c.slots == old.slots && c.room == old.room {
		return nil
	}
	for i, before := range c.planes {
		after, err := c.allocate(c.slots * c.heads * c.room * c.headSize)
		if err != nil {
			return err
		}
		c.planes[i] = after
		err = c.runs(after, 0).CopyFrom(old.runs(before, 0), c.longest()*c.headSize, len(c.lengths)*c.heads)
		before.Free()
		if err != nil {
			return err
		}
	}
	return nil
}

// resize doubles a size that is too small, and cuts one of which only a quarter is needed.
func resize(size, need, limit int) int {
	if need <= size && need > size/4 {
		return size
	}
	return min(1<<bits.Len(uint(need-1)), limit)
}

// longest returns the number of tokens in the longest row.
func (c *cache) longest() int {
	if len(c.lengths) == 0 {
		return 0
	}
	return int(slices.Max(c.lengths))
}

// add appends a row, whose entries are given as [planes, heads, tokens, headSize].
func (c *cache) add(entries engine.Block) error {
	row := len(c.lengths)
	size := entries.Len() / (len(c.planes) * c.heads) // of one head of one plane
	tokens := size / c.headSize
	if err := c.fit(row+1, max(c.longest(), tokens)+1); err != nil {
		return err
	}

	c.lengths = append(c.lengths, int32(tokens))
	for i, plane := range c.planes {
		from := engine.Runs{Block: entries, Start: i * c.heads * size, Stride: size}
		if err := c.runs(plane, row).CopyFrom(from, size, c.heads); err != nil {
			return err
		}
	}
	return nil
}

// remove drops a row, and moves the last row into its slot.
func (c *cache) remove(row int) error {
	last := len(c.lengths) - 1
	size := int(max(c.lengths[row], c.lengths[last])) * c.headSize
	c.lengths[row] = c.lengths[last]
	c.lengths = c.lengths[:last]
	for _, plane := range c.planes {
		if row != last {
			if err := c.runs(plane, row).CopyFrom(c.runs(plane, last), size, c.heads); err != nil {
				return err
			}
		}
		if err := c.runs(plane, last).Zero(size, c.heads); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom makes room for one more token in each row.
func (c *cache) makeRoom() error { return c.fit(len(c.lengths), c.longest()+1) }

// buffers returns the rows' lengths and then the planes, for a call of the decoder.
func (c *cache) buffers() []engine.Buffer {
	shape := []int64{int64(len(c.lengths)), int64(c.heads), int64(c.room), int64(c.headSize)}
	buffers := []engine.Buffer{{Shape: shape[:1], Ints: c.lengths}}
	for _, plane := range c.planes {
		buffers = append(buffers, engine.Buffer{Shape: shape, Floats: plane})
	}
	return buffers
}

func (c *cache) free() {
	for _, plane := range c.planes {
		plane.Free()
	}
	clear(c.planes)
}
