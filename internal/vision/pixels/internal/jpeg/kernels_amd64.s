//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// func readACBMI2(r *bitReader, h *huffman, b *block)
TEXT ·readACBMI2(SB), NOSPLIT, $0-24
	MOVQ r+0(FP), R8
	MOVQ h+8(FP), R9
	MOVQ b+16(FP), DI
	MOVQ bitReader_data(R8), SI
	ADDQ bitReader_next(R8), SI
	MOVQ bitReader_bits(R8), AX
	MOVQ bitReader_count(R8), BX
	LEAQ ·zigzag(SB), R10
	MOVL $1, R11 // k

next:
	// Fill.
	MOVQ   (SI), CX
	BSWAPQ CX
	SHRXQ  BX, CX, CX
	ORQ    CX, AX
	MOVL   BX, CX
	XORL   $63, CX
	SHRL   $3, CX
	ADDQ   CX, SI
	ORL    $56, BX

	MOVQ  AX, CX
	SHRQ  $(64-const_quickBits), CX
	MOVL  huffman_quick(R9)(CX*4), DX
	TESTL DX, DX
	JZ    slow

found:
	RORXL   $24, DX, CX
	SHLXQ   CX, AX, R12 // the value, at the top
	SHLXQ   DX, AX, AX
	MOVBLZX DX, CX
	SUBL    CX, BX
	SHRL    $8, DX
	MOVBLZX DX, R13     // its size
	SHRL    $8, DX
	ANDL    $15, DX     // the run
	ADDL    DX, R11
	TESTL   R13, R13
	JZ      nothing

	MOVQ    R12, CX
	NOTQ    CX
	SARQ    $63, CX // all ones if it is negative
	XORQ    CX, R12
	NEGL    R13
	SHRXQ   R13, R12, R12
	XORL    CX, R12
	SUBL    CX, R12

store:
	MOVBLZX (R10)(R11*1), CX
	MOVW    R12, (DI)(CX*2)
	INCL    R11
	CMPL    R11, $64
	JB      next

done:
	SUBQ bitReader_data(R8), SI
	MOVQ SI, bitReader_next(R8)
	MOVQ AX, bitReader_bits(R8)
	MOVQ BX, bitReader_count(R8)
	RET

nothing:
	XORL R12, R12
	CMPL DX, $15
	JEQ  store
	JMP  done

slow:
	MOVQ AX, R12
	SHRQ $48, R12
	MOVL $const_quickBits, R13

longer:
	INCL R13
	CMPL R13, $16
	JA   bad
	CMPL R12, huffman_end(R9)(R13*4)
	JAE  longer

	MOVL    R13, CX
	NEGL    CX
	SHRXQ   CX, AX, R12
	ADDL    huffman_offset(R9)(R13*4), R12
	MOVBLZX R12, R12
	MOVL    huffman_codes(R9)(R12*4), DX
	JMP     found

bad:
	MOVB $1, bitReader_bad(R8)
	JMP  done

#define DWORD(name, value) DATA name<>(SB)/4, $value; GLOBL name<>(SB), RODATA|NOPTR, $4

DWORD(k4433, 4433)
DWORD(k6270, 6270)
DWORD(k15137, 15137)
DWORD(k9633, 9633)
DWORD(k7373, 7373)
DWORD(k20995, 20995)
DWORD(k16069, 16069)
DWORD(k3196, 3196)
DWORD(k12299, 12299)
DWORD(k25172, 25172)
DWORD(k16819, 16819)
DWORD(k2446, 2446)
DWORD(columnBias, 1024)
DWORD(rowBias, 0x2020000)

#define TIMES(k, x, y) VPBROADCASTD k<>(SB), Y15; VPMULLD Y15, x, y

#define OUTPUT(even, odd, shift, first, last) \
	VPADDD odd, even, Y14;    \
	VPSUBD odd, even, last;   \
	VPSRAD $shift, Y14, first; \
	VPSRAD $shift, last, last

// IDCT8 is idct8 on each lane of Y0 to Y7, and then a shift.
#define IDCT8(bias, shift) \
	VPBROADCASTD bias<>(SB), Y14; \
	VPADDD Y4, Y0, Y8;    \
	VPSUBD Y4, Y0, Y9;    \
	VPSLLD $13, Y8, Y8;   \
	VPSLLD $13, Y9, Y9;   \
	VPADDD Y14, Y8, Y8;   \
	VPADDD Y14, Y9, Y9;   \
	VPADDD Y6, Y2, Y0;    \
	TIMES(k4433, Y0, Y0);  \
	TIMES(k6270, Y2, Y2);  \
	TIMES(k15137, Y6, Y6); \
	VPADDD Y2, Y0, Y2;    \
	VPSUBD Y6, Y0, Y6;    \
	VPSUBD Y2, Y8, Y11;   \
	VPADDD Y2, Y8, Y8;    \
	VPSUBD Y6, Y9, Y10;   \
	VPADDD Y6, Y9, Y9;    \
	VPADDD Y7, Y1, Y0;    \
	VPADDD Y5, Y3, Y2;    \
	VPADDD Y7, Y3, Y4;    \
	VPADDD Y5, Y1, Y6;    \
	VPADDD Y2, Y0, Y12;   \
	TIMES(k9633, Y12, Y12); \
	TIMES(k7373, Y0, Y0);  \
	TIMES(k20995, Y2, Y2); \
	TIMES(k16069, Y4, Y4); \
	TIMES(k3196, Y6, Y6);  \
	TIMES(k12299, Y1, Y1); \
	TIMES(k25172, Y3, Y3); \
	TIMES(k16819, Y5, Y5); \
	TIMES(k2446, Y7, Y7);  \
	VPSUBD Y4, Y12, Y4;   \
	VPSUBD Y6, Y12, Y6;   \
	VPSUBD Y0, Y1, Y1;    \
	VPSUBD Y2, Y3, Y3;    \
	VPSUBD Y2, Y5, Y5;    \
	VPSUBD Y0, Y7, Y7;    \
	VPADDD Y6, Y1, Y0;    \
	VPADDD Y4, Y3, Y1;    \
	VPADDD Y6, Y5, Y2;    \
	VPADDD Y4, Y7, Y3;    \
	OUTPUT(Y8, Y0, shift, Y0, Y7);  \
	OUTPUT(Y9, Y1, shift, Y1, Y6);  \
	OUTPUT(Y10, Y2, shift, Y2, Y5); \
	OUTPUT(Y11, Y3, shift, Y3, Y4)

#define DEQUANTIZE(row, y) VPMOVSXWD (16*row)(SI), y; VPMULLD (32*row)(DX), y, y

// TRANSPOSE4 transposes each half of four registers, into four others.
#define TRANSPOSE4(a, b, c, d, p, q, r, s) \
	VPUNPCKLDQ  b, a, p; \
	VPUNPCKHDQ  b, a, b; \
	VPUNPCKLDQ  d, c, a; \
	VPUNPCKHDQ  d, c, d; \
	VPUNPCKHQDQ a, p, q; \
	VPUNPCKLQDQ a, p, p; \
	VPUNPCKLQDQ d, b, r; \
	VPUNPCKHQDQ d, b, s

#define TWOROWS(x) VMOVQ x, (DI); VPEXTRQ $1, x, (DI)(BX*1); LEAQ (DI)(BX*2), DI

// The order that transposes 4 by 4 bytes.
DATA square<>+0(SB)/8, $0x0d0905010c080400
DATA square<>+8(SB)/8, $0x0f0b07030e0a0602
GLOBL square<>(SB), RODATA|NOPTR, $16

// func idctAVX2(dst *byte, stride int, b *block, quant *[64]int32)
TEXT ·idctAVX2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ stride+8(FP), BX
	MOVQ b+16(FP), SI
	MOVQ quant+24(FP), DX
	DEQUANTIZE(0, Y0)
	DEQUANTIZE(1, Y1)
	DEQUANTIZE(2, Y2)
	DEQUANTIZE(3, Y3)
	DEQUANTIZE(4, Y4)
	DEQUANTIZE(5, Y5)
	DEQUANTIZE(6, Y6)
	DEQUANTIZE(7, Y7)
	VPXOR   Y8, Y8, Y8
	VMOVDQU Y8, (SI)
	VMOVDQU Y8, 32(SI)
	VMOVDQU Y8, 64(SI)
	VMOVDQU Y8, 96(SI)

	IDCT8(columnBias, 11)
	TRANSPOSE4(Y0, Y1, Y2, Y3, Y8, Y9, Y10, Y11)
	TRANSPOSE4(Y4, Y5, Y6, Y7, Y12, Y13, Y14, Y15)
	VINSERTI128 $1, X12, Y8, Y0
	VINSERTI128 $1, X13, Y9, Y1
	VINSERTI128 $1, X14, Y10, Y2
	VINSERTI128 $1, X15, Y11, Y3
	VPERM2I128  $0x31, Y12, Y8, Y4
	VPERM2I128  $0x31, Y13, Y9, Y5
	VPERM2I128  $0x31, Y14, Y10, Y6
	VPERM2I128  $0x31, Y15, Y11, Y7
	IDCT8(rowBias, 18)

	// Each register is a column. Clamp them to bytes, and turn those into rows.
	VPACKSSDW      Y1, Y0, Y0
	VPACKSSDW      Y3, Y2, Y2
	VPACKSSDW      Y5, Y4, Y4
	VPACKSSDW      Y7, Y6, Y6
	VPACKUSWB      Y2, Y0, Y0
	VPACKUSWB      Y6, Y4, Y4
	VBROADCASTI128 square<>(SB), Y1
	VPSHUFB        Y1, Y0, Y0
	VPSHUFB        Y1, Y4, Y4
	VPUNPCKHDQ     Y4, Y0, Y1
	VPUNPCKLDQ     Y4, Y0, Y0
	VEXTRACTI128   $1, Y0, X2
	VEXTRACTI128   $1, Y1, X3
	TWOROWS(X0)
	TWOROWS(X1)
	TWOROWS(X2)
	TWOROWS(X3)
	VZEROUPPER
	RET

// MIX sets y to three times 16 near samples plus the far ones.
#define MIX(offset, y) \
	VPMOVZXBW offset(SI), y;  \
	VPMOVZXBW offset(DX), Y3; \
	VPADDW    y, Y3, Y3;      \
	VPADDW    y, y, y;        \
	VPADDW    Y3, y, y

// func upsampleAVX2(dst, near, far *byte, count int, left, right uint16)
TEXT ·upsampleAVX2(SB), NOSPLIT, $0-36
	MOVQ         dst+0(FP), DI
	MOVQ         near+8(FP), SI
	MOVQ         far+16(FP), DX
	MOVQ         count+24(FP), CX
	MOVWLZX      left+32(FP), AX
	MOVWLZX      right+34(FP), BX
	VMOVD        AX, X4
	VMOVD        BX, X5
	VPBROADCASTW X4, Y4
	VPBROADCASTW X5, Y5

loop:
	MIX(0, Y0)
	MIX(1, Y1)
	MIX(2, Y2)
	VPADDW  Y1, Y1, Y3
	VPADDW  Y3, Y1, Y1
	VPADDW  Y4, Y0, Y0
	VPADDW  Y5, Y2, Y2
	VPADDW  Y1, Y0, Y0
	VPADDW  Y1, Y2, Y2
	VPSRLW  $4, Y0, Y0
	VPSRLW  $4, Y2, Y2
	VPSLLW  $8, Y2, Y2
	VPOR    Y2, Y0, Y0
	VMOVDQU Y0, (DI)
	ADDQ    $16, SI
	ADDQ    $16, DX
	ADDQ    $32, DI
	SUBQ    $16, CX
	JG      loop
	VZEROUPPER
	RET

// The factors of toRGBPortable, less whole multiples of 65536, in pairs of words.
DWORD(middle, 0x00800080)
DWORD(one, 0x00010001)
DWORD(half, 0x8000)
DWORD(toRed, 0x66e966e9)   // 91881 - 65536
DWORD(toGreen, 0x492ea7e6) // -22554, and 65536 - 46802
DWORD(toBlue, 0xe2d1e2d1)  // (116130 - 2*65536) / 2

// Where the 24 bytes of 8 pixels come from: the first 16 from red with green and from blue, and then the last 8.
DATA pixels<>+0(SB)/8, $0x0a02800901800800
DATA pixels<>+8(SB)/8, $0x05800c04800b0380
DATA pixels<>+16(SB)/8, $0x8080018080008080
DATA pixels<>+24(SB)/8, $0x8004808003808002
DATA pixels<>+32(SB)/8, $0x800f07800e06800d
DATA pixels<>+48(SB)/8, $0x0780800680800580
GLOBL pixels<>(SB), RODATA|NOPTR, $64

// func toRGBAVX2(dst, luma, blue, red *byte, count int)
TEXT ·toRGBAVX2(SB), NOSPLIT, $0-40
	MOVQ           dst+0(FP), DI
	MOVQ           luma+8(FP), SI
	MOVQ           blue+16(FP), BX
	MOVQ           red+24(FP), DX
	MOVQ           count+32(FP), CX
	VPBROADCASTD   middle<>(SB), Y6
	VPBROADCASTD   one<>(SB), Y7
	VPBROADCASTD   half<>(SB), Y8
	VPBROADCASTD   toRed<>(SB), Y9
	VPBROADCASTD   toGreen<>(SB), Y10
	VPBROADCASTD   toBlue<>(SB), Y11
	VBROADCASTI128 pixels<>+0(SB), Y12
	VBROADCASTI128 pixels<>+16(SB), Y13
	VBROADCASTI128 pixels<>+32(SB), Y14
	VBROADCASTI128 pixels<>+48(SB), Y15
	XORL           AX, AX

loop:
	VPMOVZXBW (SI)(AX*1), Y0
	VPMOVZXBW (BX)(AX*1), Y1
	VPMOVZXBW (DX)(AX*1), Y2
	VPSUBW    Y6, Y1, Y1
	VPSUBW    Y6, Y2, Y2

	// Green, in Y3.
	VPUNPCKLWD Y2, Y1, Y3
	VPUNPCKHWD Y2, Y1, Y4
	VPMADDWD   Y10, Y3, Y3
	VPMADDWD   Y10, Y4, Y4
	VPADDD     Y8, Y3, Y3
	VPADDD     Y8, Y4, Y4
	VPSRAD     $16, Y3, Y3
	VPSRAD     $16, Y4, Y4
	VPACKSSDW  Y4, Y3, Y3
	VPSUBW     Y2, Y3, Y3
	VPADDW     Y0, Y3, Y3

	// Red, in Y2.
	VPADDW  Y2, Y2, Y4
	VPMULHW Y9, Y4, Y4
	VPADDW  Y7, Y4, Y4
	VPSRAW  $1, Y4, Y4
	VPADDW  Y0, Y2, Y2
	VPADDW  Y4, Y2, Y2

	// Blue, in Y1.
	VPMULHRSW Y11, Y1, Y4
	VPADDW    Y1, Y1, Y1
	VPADDW    Y0, Y1, Y1
	VPADDW    Y4, Y1, Y1

	VPACKUSWB    Y3, Y2, Y2
	VPACKUSWB    Y1, Y1, Y1
	VPSHUFB      Y12, Y2, Y0
	VPSHUFB      Y13, Y1, Y3
	VPSHUFB      Y14, Y2, Y2
	VPSHUFB      Y15, Y1, Y1
	VPOR         Y3, Y0, Y0
	VPOR         Y2, Y1, Y1
	VMOVDQU      X0, (DI)
	VMOVQ        X1, 16(DI)
	VEXTRACTI128 $1, Y0, 24(DI)
	VEXTRACTI128 $1, Y1, X1
	VMOVQ        X1, 40(DI)
	ADDQ         $48, DI
	ADDQ         $16, AX
	CMPQ         AX, CX
	JB           loop
	VZEROUPPER
	RET
