package engine

/*
#include <stdlib.h>
#include "operators.h"
*/
import "C"

import (
	"runtime/cgo"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/dag"
)

// The code relies on the binding's SessionOptions being nothing but a C pointer.
var _ [unsafe.Sizeof(uintptr(0))]byte = [unsafe.Sizeof(ort.SessionOptions{})]byte{}

var shareAPI sync.Once

// registering is held while a session with tutti's operators is made. ONNX Runtime has one list of domains for the whole
// process, and of two sessions that add the same at once, it may refuse one.
var registering sync.Mutex

// A registration is tutti's operators as one session knows them. It must be released after that session.
type registration struct {
	api     *cAPI
	threads int
	audit   func(layer int, distance float64)

	domain    unsafe.Pointer
	operators []*C.tutti_operator
	handles   []cgo.Handle
}

// A registeredOperator is what the handle of an operator in C stands for.
type registeredOperator struct {
	operators.Operator
	*registration
}

// A boundNode is what ONNX Runtime's kernel of a node stands for.
type boundNode struct {
	*registration
	inputs  int
	compute func(*operators.Call) error
}

// addTo registers the operators with a session's options.
func (r *registration) addTo(options *ort.SessionOptions) error {
	r.api = loaded.api
	shareAPI.Do(func() { C.tutti_use_api(C.uintptr_t(r.api.table)) })

	for _, operator := range operators.All {
		types := make([]C.int, len(operator.Inputs))
		for i, typ := range operator.Inputs {
			types[i] = C.int(typ)
		}
		handle := cgo.NewHandle(registeredOperator{Operator: operator, registration: r})
		name := cText(strings.TrimPrefix(operator.Name, onnxir.OwnDomain+"."))
		created := C.tutti_new_operator(name, &types[0], C.size_t(len(types)), C.size_t(operator.Required), C.uintptr_t(handle))
		r.handles = append(r.handles, handle)
		r.operators = append(r.operators, created)
	}

	var domain unsafe.Pointer
	native := *(*unsafe.Pointer)(unsafe.Pointer(options))
	//nolint:gocritic // it reports the code that cgo writes
	status := C.tutti_register(native, cText(onnxir.OwnDomain), &r.operators[0], C.size_t(len(r.operators)), &domain)
	r.domain = domain
	return r.api.check(uintptr(status))
}

func (r *registration) release() {
	if r.domain != nil {
		C.tutti_release_domain(r.domain)
	}
	for i, operator := range r.operators {
		C.free(unsafe.Pointer(operator))
		r.handles[i].Delete()
	}
}

// cText returns a text that C may read for the length of one call.
func cText(text string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00"))) }

// attributes are those of a node, while ONNX Runtime makes its kernel.
type attributes struct{ info unsafe.Pointer }

func (a attributes) Int(name string) int { return int(C.tutti_int_attribute(a.info, cText(name))) }

func (a attributes) Float(name string) float32 {
	return float32(C.tutti_float_attribute(a.info, cText(name)))
}

//export tuttiBind
func tuttiBind(handle C.uintptr_t, info unsafe.Pointer) C.uintptr_t {
	operator := cgo.Handle(handle).Value().(registeredOperator)
	node := &boundNode{registration: operator.registration, inputs: len(operator.Inputs), compute: operator.Bind(attributes{info})}
	return C.uintptr_t(cgo.NewHandle(node))
}

//export tuttiUnbind
func tuttiUnbind(handle C.uintptr_t) { cgo.Handle(handle).Delete() }

//export tuttiCompute
func tuttiCompute(handle C.uintptr_t, context unsafe.Pointer, inputs *C.tutti_input) (status unsafe.Pointer) {
	node := cgo.Handle(handle).Value().(*boundNode)
	if err := node.run(context, unsafe.Slice(inputs, node.inputs)); err != nil {
		return C.tutti_failure(cText(err.Error()))
	}
	return nil
}

// run lets no panic through, since one would unwind past ONNX Runtime's frames.
func (n *boundNode) run(context unsafe.Pointer, inputs []C.tutti_input) (err error) {
	defer dag.Recover(&err)
	native := &nativeCall{api: n.api, context: context}
	call := &operators.Call{
		Inputs:   make([]operators.Tensor, len(inputs)),
		Allocate: native.allocate,
		Threads:  kernels.Threads{Count: n.threads, Run: native.parallelFor},
		Audit:    n.audit,
	}
	for i, input := range inputs {
		shape := unsafe.Slice((*int64)(unsafe.Pointer(input.shape)), input.rank)
		call.Inputs[i] = operators.Tensor{Given: input.given != 0, Shape: shape, Data: input.data}
	}
	if err := n.compute(call); err != nil {
		return err
	}
	if failure := native.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// A nativeCall is ONNX Runtime's side of one run of a node.
type nativeCall struct {
	api     *cAPI
	context unsafe.Pointer
	task    func(int)
	// failure is that of a task, which may run on another thread.
	failure atomic.Pointer[error]
}

func (c *nativeCall) allocate(shape []int64) ([]float32, error) {
	output := C.tutti_allocate(c.context, (*C.int64_t)(unsafe.Pointer(&shape[0])), C.size_t(len(shape)))
	if err := c.api.check(uintptr(output.status)); err != nil {
		return nil, err
	}
	return unsafe.Slice((*float32)(output.data), ort.Shape(shape).FlattenedSize()), nil
}

// parallelFor runs tasks on the threads of the session.
func (c *nativeCall) parallelFor(count int, task func(int)) {
	c.task = task
	handle := cgo.NewHandle(c)
	defer handle.Delete()
	c.fail(c.api.check(uintptr(C.tutti_parallel_for(c.context, C.size_t(count), C.uintptr_t(handle)))))
}

func (c *nativeCall) fail(err error) {
	if err != nil {
		c.failure.Store(new(err))
	}
}

//export tuttiRunTask
func tuttiRunTask(handle C.uintptr_t, index C.size_t) {
	c := cgo.Handle(handle).Value().(*nativeCall)
	c.fail(c.runTask(int(index)))
}

func (c *nativeCall) runTask(index int) (err error) {
	defer dag.Recover(&err)
	c.task(index)
	return nil
}
