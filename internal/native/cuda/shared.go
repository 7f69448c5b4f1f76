package cuda

import (
	"errors"
	"unsafe"
)

// page is the unit in which the driver shares memory. A smaller allocation would show its neighbours to the other process.
const page = 2 << 20

// Shared is memory of a GPU that another process on the same host can map. Its callers keep within its size.
type Shared struct {
	// Handle is what the other process maps the memory by.
	Handle [64]byte

	card    *Card
	address uintptr
}

// Share allocates zeros that another process can map. The memory must be freed.
func (c *Card) Share(size int) (*Shared, error) {
	s := &Shared{card: c}
	size = (size + page - 1) / page * page
	if err := c.runAndWait(func() status { return c.driver.allocate(&s.address, uintptr(size)) }); err != nil {
		return nil, err
	}
	err := c.Zero(Runs{Address: s.address, Stride: page}, page, size/page)
	if err == nil {
		err = c.runAndWait(func() status { return c.driver.export(&s.Handle, s.address) })
	}
	if err != nil {
		return nil, errors.Join(err, s.Free())
	}
	return s, nil
}

// Write copies bytes to an offset.
func (s *Shared) Write(offset int, data []byte) error {
	return s.card.runAndWait(func() status {
		return s.card.driver.upload(s.address+uintptr(offset), unsafe.SliceData(data), uintptr(len(data)))
	})
}

// Read returns a copy of some bytes.
func (s *Shared) Read(offset, size int) ([]byte, error) {
	data := make([]byte, size)
	err := s.card.runAndWait(func() status {
		return s.card.driver.download(unsafe.SliceData(data), s.address+uintptr(offset), uintptr(size))
	})
	return data, err
}

// Free gives the memory back. No other process may still use it.
func (s *Shared) Free() error {
	return s.card.runAndWait(func() status { return s.card.driver.free(s.address) })
}
