package t5

import (
	"math/bits"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

// leastRoom spares short answers the first few moves.
const leastRoom = 32

// A cache holds the keys and values of a batch's rows, in Go's memory, which the model reads and writes in place.
// It grows and shrinks with its rows, up to maxSlots rows of maxRoom tokens.
type cache struct {
	heads, headSize   int
	maxSlots, maxRoom int

	// planes are each layer's keys and then its values, each as [slots, heads, room, headSize].
	// The rows fill the first slots.
	planes      [][]float32
	slots, room int
	lengths     []int32 // of each row, in tokens
}

// run returns the tokens of one head of one row.
func (c *cache) run(plane, row, head int) []float32 {
	return c.planes[plane][(row*c.heads+head)*c.room*c.headSize:][:int(c.lengths[row])*c.headSize]
}

// fit makes the cache suit a number of rows, of which the longest is about to have that many tokens.
func (c *cache) fit(rows, tokens int) {
	old := *c
	c.slots, c.room = resize(c.slots, rows, c.maxSlots), resize(c.room, max(tokens, leastRoom), c.maxRoom)
	if c.slots == old.slots && c.room == old.room {
		return
	}
	c.planes = make([][]float32, len(old.planes))
	for plane := range c.planes {
		c.planes[plane] = make([]float32, c.slots*c.heads*c.room*c.headSize)
		for row := range c.lengths {
			for head := range c.heads {
				copy(c.run(plane, row, head), old.run(plane, row, head))
			}
		}
		old.planes[plane] = nil
	}
}

// resize doubles a size that is too small, and cuts one of which only a quarter is needed.
func resize(size, need, limit int) int {
	if need <= size && need > size/4 {
		return size
	}
	return min(1<<bits.Len(uint(need-1)), limit)
}

func (c *cache) longest() int {
	if len(c.lengths) == 0 {
		return 0
	}
	return int(slices.Max(c.lengths))
}

// add appends a row, whose entries are given as [tokens, planes, heads, headSize].
func (c *cache) add(entries []float32) {
	row, stride := len(c.lengths), len(c.planes)*c.heads*c.headSize
	tokens := len(entries) / stride
	c.fit(row+1, max(c.longest(), tokens)+1)
	c.lengths = append(c.lengths, int32(tokens))
	for plane := range c.planes {
		for head := range c.heads {
			run, from := c.run(plane, row, head), (plane*c.heads+head)*c.headSize
			for token := range tokens {
				copy(run[token*c.headSize:], entries[token*stride+from:][:c.headSize])
			}
		}
	}
}

func (c *cache) remove(row int) {
	last := len(c.lengths) - 1
	if c.lengths[row] = c.lengths[last]; row != last {
		for plane := range c.planes {
			for head := range c.heads {
				copy(c.run(plane, row, head), c.run(plane, last, head))
			}
		}
	}
	c.lengths = c.lengths[:last]
}

// lend makes room for one more token in each row, and appends the cache to the inputs and outputs of a call.
func (c *cache) lend(inputs, outputs []engine.Buffer) (_, _ []engine.Buffer) {
	rows := len(c.lengths)
	c.fit(rows, c.longest()+1)
	shape := []int64{int64(rows), int64(c.heads), int64(c.room), int64(c.headSize)}
	inputs = append(inputs, engine.Buffer{Shape: shape[:1], Ints: c.lengths})
	for _, plane := range c.planes {
		buffer := engine.Buffer{Shape: shape, Floats: plane}
		inputs, outputs = append(inputs, buffer), append(outputs, buffer)
	}
	return inputs, outputs
}
