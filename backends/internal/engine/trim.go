package engine

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void trim(void) { malloc_trim(0); }
#else
static void trim(void) {}
#endif
*/
import "C"

import "runtime/debug"

// returnMemory gives the system what loading a model has freed, and glibc and Go would keep.
func returnMemory() {
	debug.FreeOSMemory()
	C.trim()
}
