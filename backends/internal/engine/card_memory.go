package engine

import (
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/internal/native/cuda"
)

// The binding makes tensors only in the host's memory. This file makes them in a GPU's, through ONNX Runtime's C API.
// The code relies on two types of the binding, Allocator and ValueInternalData, being nothing but a C pointer.
var (
	_ [unsafe.Sizeof(uintptr(0))]byte = [unsafe.Sizeof(ort.Allocator{})]byte{}
	_ [unsafe.Sizeof(uintptr(0))]byte = [unsafe.Sizeof(ort.ValueInternalData{})]byte{}
)

// A copier moves bytes within a GPU's memory.
type copier interface {
	Copy(to, from cuda.Runs, size, count int) error
	Zero(runs cuda.Runs, size, count int) error
}

// openCard returns ONNX Runtime's name for a GPU's memory, and what copies within that.
// openCard is a variable so that tests can have the CPU stand in for a GPU.
var openCard = func(id int) (*ort.MemoryInfo, copier, error) {
	card, err := cuda.Open(id)
	if err != nil {
		return nil, nil, err
	}
	info, err := ort.NewMemoryInfo("Cuda", ort.AllocatorTypeArena, id, ort.MemTypeDefault)
	return info, card, err
}

// cardMemory takes blocks from a session's own pool, so they count against its max_device_bytes.
type cardMemory struct {
	api       *cAPI
	allocator *ort.Allocator
	info      uintptr
	copier    copier
}

func openCardMemory(session *ort.DynamicAdvancedSession, id int) (*cardMemory, error) {
	api := loaded.api
	info, card, err := openCard(id)
	if err != nil {
		return nil, err
	}
	defer destroy(info)
	allocator, err := session.CreateAllocator(info)
	if err != nil {
		return nil, err
	}
	c := &cardMemory{api: api, allocator: allocator, copier: card}
	if err := api.check(api.memoryInfo(c.handle(), &c.info)); err != nil {
		destroy(allocator)
		return nil, err
	}
	return c, nil
}

func (c *cardMemory) handle() uintptr { return *(*uintptr)(unsafe.Pointer(c.allocator)) }

func (c *cardMemory) allocate(floats int) (Block, error) {
	b := Block{card: c, length: floats}
	if err := c.api.check(c.api.allocate(c.handle(), uintptr(floats*floatBytes), &b.address)); err != nil {
		return Block{}, explainMemory(err)
	}
	if err := (Runs{Block: b, Stride: floats}).Zero(floats, 1); err != nil {
		b.Free()
		return Block{}, err
	}
	return b, nil
}

func (c *cardMemory) free(b Block) {
	_ = c.api.check(c.api.free(c.handle(), b.address)) // which fails only for what is already freed
}

// toValue returns a tensor at the start of a block.
func (c *cardMemory) toValue(b Block, shape []int64) (ort.Value, error) {
	v := &cardValue{api: c.api}
	bytes := uintptr(b.length * floatBytes)
	rank := uintptr(len(shape))
	status := c.api.createTensor(c.info, b.address, bytes, &shape[0], rank, ort.TensorElementDataTypeFloat, &v.handle)
	if err := c.api.check(status); err != nil {
		return nil, err
	}
	return v, nil
}

// A cardValue has the two methods of a Value that a call of a session needs.
type cardValue struct {
	ort.Value
	api    *cAPI
	handle uintptr
}

func (v *cardValue) GetInternals() *ort.ValueInternalData {
	return (*ort.ValueInternalData)(unsafe.Pointer(&v.handle))
}

func (v *cardValue) Destroy() error {
	v.api.releaseValue(v.handle)
	return nil
}
