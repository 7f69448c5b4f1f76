package model

// heap is a min-heap of candidates. container/heap would allocate for each one.
type heap []uint64

func (h *heap) push(x uint64) {
	*h = append(*h, x)
	s := *h
	i := len(*h) - 1
	for ; i > 0 && s[(i-1)/2] > x; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = x
}

func (h *heap) pop() uint64 {
	s := *h
	n := len(*h) - 1
	least := s[0]
	x := s[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && s[child+1] < s[child] {
			child++
		}
		if x <= s[child] {
			break
		}
		s[i] = s[child]
	}
	s[i] = x
	*h = s[:n]
	return least
}
