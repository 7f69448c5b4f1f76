package turn

import "slices"

// comparisonsPerCheck is how many comparisons a sort makes between two checks of its turn.
const comparisonsPerCheck = 1 << 12

// Sort is slices.SortFunc for a list that may be very long. If the turn fails, it returns that error, and leaves the list in
// some order.
func Sort[T any](t *Turn, list []T, compare func(a, b T) int) (err error) {
	count := 0
	slices.SortFunc(list, func(a, b T) int {
		count++
		if err == nil && count%comparisonsPerCheck == 0 {
			err = t.Check()
		}
		if err != nil {
			return 0 // equal items are sorted in linear time
		}
		return compare(a, b)
	})
	return err
}
