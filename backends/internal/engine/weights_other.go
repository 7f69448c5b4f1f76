//go:build !unix

package engine

import ort "github.com/yalue/onnxruntime_go"

// mappedWeights is always nil here, so each session maps the file itself.
type mappedWeights []byte

func mapWeights(string) mappedWeights { return nil }

func (mappedWeights) lendTo(*ort.SessionOptions) error { return nil }

func (mappedWeights) unmap() {}
