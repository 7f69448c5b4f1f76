package cuda

import "runtime"

// A Card is one GPU, in the context that ONNX Runtime uses too. Its methods return when their work is done.
type Card struct {
	driver  *driver
	context uintptr
}

// Open returns the GPU with a number.
func Open(number int) (*Card, error) {
	d, err := loadDriver()
	if err != nil {
		return nil, err
	}
	var device int32
	if err := d.check(d.device(&device, int32(number))); err != nil {
		return nil, err
	}
	card := &Card{driver: d}
	return card, d.check(d.retainContext(&card.context, device))
}

// Runs are stretches of a GPU's memory at even distances: the first starts at Address, and each next Stride bytes on.
type Runs struct {
	Address uintptr
	Stride  int
}

// copyRequest has the layout of the driver's CUDA_MEMCPY2D.
type copyRequest struct {
	from, to      copySide
	width, height uintptr
}

type copySide struct {
	_          [2]uintptr // the first column and row
	memoryType uint32
	_          uintptr // an address on the host
	device     uintptr
	_          uintptr // an array
	pitch      uintptr
}

func (r Runs) side() copySide {
	const onDevice = 2 // CU_MEMORYTYPE_DEVICE
	return copySide{memoryType: onDevice, device: r.Address, pitch: uintptr(r.Stride)}
}

// Copy copies count runs of size bytes each.
func (c *Card) Copy(to, from Runs, size, count int) error {
	request := &copyRequest{from: from.side(), to: to.side(), width: uintptr(size), height: uintptr(count)}
	return c.runAndWait(func() status { return c.driver.copy2D(request) })
}

// Zero clears count runs of size bytes each.
func (c *Card) Zero(runs Runs, size, count int) error {
	return c.runAndWait(func() status {
		return c.driver.set2D(runs.Address, uintptr(runs.Stride), 0, uintptr(size), uintptr(count))
	})
}

// runAndWait queues work on the default stream and waits for it, since ONNX Runtime's own streams would not.
func (c *Card) runAndWait(work func() status) error {
	runtime.LockOSThread() // the current context belongs to a thread
	defer runtime.UnlockOSThread()
	if err := c.driver.check(c.driver.setContext(c.context)); err != nil {
		return err
	}
	if err := c.driver.check(work()); err != nil {
		return err
	}
	return c.driver.check(c.driver.synchronize(0))
}
