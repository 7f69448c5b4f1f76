package engine

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void trim(void) { malloc_trim(0); }
static void fix_thresholds(int bytes) {
  mallopt(M_MMAP_THRESHOLD, bytes);
  mallopt(M_TRIM_THRESHOLD, bytes);
}
#else
static void trim(void) {}
static void fix_thresholds(int bytes) {}
#endif
*/
import "C"

// tuneMalloc has glibc give a large block back to the system when it is freed. Left alone, glibc raises its thresholds
// with each such block, until the heap of every thread may keep 64 MB at its end, where trimMalloc does not reach.
func tuneMalloc() { C.fix_thresholds(1 << 20) }

// trimMalloc gives the system the free pages between the blocks of glibc's heaps.
func trimMalloc() { C.trim() }
