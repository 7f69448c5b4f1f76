package turn

import "slices"

// comparisonsPerCheck is how many comparisons a sort makes between two checks of its turn.
const comparisonsPerCheck = 1 << 12

// Sort is slices.SortFunc for a list that may be very long. If the turn fails, it returns that error, and leaves the list in
// some order.
func Sort[T any](t *Turn, list []T, compare func(a, b T) int) (err error) {
	slices.SortFunc(list, checking(t, compare, &err))
	return err
}

// SortStable is like Sort, and keeps the order of equal items.
func SortStable[T any](t *Turn, list []T, compare func(a, b T) int) (err error) {
	slices.SortStableFunc(list, checking(t, compare, &err))
	return err
}

// checking returns a comparison that checks a turn now and then. After an error it finds all items equal, which ends a sort quickly.
func checking[T any](t *Turn, compare func(a, b T) int, err *error) func(a, b T) int {
	count := 0
	return func(a, b T) int {
		count++
		if *err == nil && count%comparisonsPerCheck == 0 {
			*err = t.Check()
		}
		if *err != nil {
			return 0
		}
		return compare(a, b)
	}
}
