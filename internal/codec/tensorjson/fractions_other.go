//go:build !amd64

package tensorjson

const canPutFractions = false

func putFractions([]byte, []float32) (taken, written int) { return 0, 0 }
