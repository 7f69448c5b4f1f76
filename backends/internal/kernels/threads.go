package kernels

// Threads are those on which one call may compute. The zero value is the caller's own.
type Threads struct {
	Count int
	// Run calls task with each number below count, on any of the threads, and returns when all have.
	Run func(count int, task func(int))
}

// leastShare is the work, in products, below which handing it to another thread costs more than it saves.
const leastShare = 400_000

// worth returns how many threads some products should be shared among.
func (t Threads) worth(products int) int { return max(1, min(t.Count, products/leastShare)) }

// each runs count tasks. With a single thread, they run in order on the caller's.
func (t Threads) each(count, threads int, task func(int)) {
	if threads > 1 && count > 1 {
		t.Run(count, task)
		return
	}
	for i := range count {
		task(i)
	}
}

// share returns the range of one of several near-equal parts of a total.
func share(part, parts, total int) (from, to int) {
	return total * part / parts, total * (part + 1) / parts
}
