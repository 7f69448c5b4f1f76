package kernels

import "golang.org/x/sys/cpu"

// unsigned turns signed bytes into ones that are 128 higher, as the instructions take them.
const unsigned = 0x80808080

// detect heeds GODEBUG, in which cpu.avx512f=off or cpu.avxvnni=off hides a feature.
func detect() (sets []*InstructionSet) {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	avx2 := InstructionSet{
		Name:           "AVX2",
		quantize:       [3]quantizer{Int16: quantizeInt16AVX2, Int8: quantizeInt8AVX2},
		multiply:       [3]multiplier{Int16: multiplyInt16AVX2, Int8: multiplyInt8AVX2},
		int8Flip:       unsigned,
		multiplyFloats: multiplyFloatsAVX2,
		gelu:           geluAVX2,
		silu:           siluAVX2,
		relu:           reluAVX2,
		gate:           gateAVX2,
		softmax:        softmaxAVX2,
		scaleColumns:   scaleColumnsAVX2,
		normalize:      normalizeAVX2,
		transpose:      transposeAVX2,
		rotate:         rotateAVX2,
		dotRows:        dotRowsAVX2,
		mixRows:        mixRowsAVX2,
		addRows:        addRowsAVX2,
		runsAtMost:     runsAtMostAVX2,
	}

	avx512 := avx2
	avx512.Name = "AVX-512"
	avx512.multiply = [3]multiplier{Int16: multiplyInt16AVX512BW, Int8: multiplyInt8AVX512BW}
	avx512.quantize = [3]quantizer{Int16: quantizeInt16AVX512, Int8: quantizeInt8AVX512}
	avx512.multiplyFloats = multiplyFloatsAVX512
	avx512.gelu = geluAVX512
	avx512.silu = siluAVX512
	avx512.relu = reluAVX512
	avx512.gate = gateAVX512
	avx512.softmax = softmaxAVX512
	avx512.scaleColumns = scaleColumnsAVX512
	avx512.addRows = addRowsAVX512

	hasAVX512 := cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW
	if hasAVX512 && cpu.X86.HasAVX512VNNI {
		set := avx512
		set.Name = "AVX-512 VNNI"
		set.multiply = [3]multiplier{Int16: multiplyInt16AVX512, Int8: multiplyInt8AVX512}
		sets = append(sets, &set)
	}
	if hasAVX512 { // without VNNI, AVX2 would lose to ONNX Runtime's fp32 on vectors of twice the width
		sets = append(sets, &avx512)
	}
	if cpu.X86.HasAVXVNNI {
		set := avx2
		set.Name = "AVX-VNNI"
		set.multiply = [3]multiplier{Int16: multiplyInt16AVXVNNI, Int8: multiplyInt8AVXVNNI}
		sets = append(sets, &set)
	}
	return append(sets, &avx2)
}
