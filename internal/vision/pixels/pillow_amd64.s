//go:build !purego

#include "go_asm.h"
#include "textflag.h"

DATA half<>(SB)/4, $(1<<(const_weightBits-1))
GLOBL half<>(SB), RODATA|NOPTR, $4

// The order that spreads two pixels over the halves of a register, a channel to a lane.
DATA spread<>+0(SB)/8, $0x8080800180808000
DATA spread<>+8(SB)/8, $0x8080808080808002
DATA spread<>+16(SB)/8, $0x8080800480808003
DATA spread<>+24(SB)/8, $0x8080808080808005
GLOBL spread<>(SB), RODATA|NOPTR, $32

// The order that gives each half one of two weights.
DATA halves<>+0(SB)/8, $0x0302010003020100
DATA halves<>+8(SB)/8, $0x0302010003020100
DATA halves<>+16(SB)/8, $0x0706050407060504
DATA halves<>+24(SB)/8, $0x0706050407060504
GLOBL halves<>(SB), RODATA|NOPTR, $32

#define TWOPIXELS(from, sum) \
	VPBROADCASTQ from, Y5;    \
	VPSHUFB      Y13, Y5, Y5; \
	VPMULLD      Y4, Y5, Y5;  \
	VPADDD       Y5, sum, sum

#define FOLD(y, x) \
	VEXTRACTI128 $1, y, X5; \
	VPADDD       X5, x, x;  \
	VPSRAD       $const_weightBits, x, x

#define PIXEL(row) VPEXTRW $(2*row), X0, (AX); VPEXTRB $(4*row+2), X0, 2(AX); ADDQ R8, AX

// Four rows at a time, two pixels of each in a step.
// func mixColumnsAVX2(dst *byte, dstStride int, src *byte, srcStride int, spans *span, count int, weights *int32)
TEXT ·mixColumnsAVX2(SB), NOSPLIT, $0-56
	MOVQ         dst+0(FP), DI
	MOVQ         dstStride+8(FP), R8
	MOVQ         src+16(FP), SI
	MOVQ         srcStride+24(FP), R9
	MOVQ         spans+32(FP), BX
	MOVQ         count+40(FP), R11
	MOVQ         weights+48(FP), DX
	LEAQ         (R9)(R9*2), R10
	VPBROADCASTD half<>(SB), X12
	VMOVDQU      spread<>(SB), Y13
	VMOVDQU      halves<>(SB), Y14

pixel:
	MOVL    span_first(BX), AX
	MOVL    span_count(BX), CX
	LEAQ    (AX)(AX*2), AX
	ADDQ    SI, AX
	VMOVDQA Y12, Y0
	VMOVDQA Y12, Y1
	VMOVDQA Y12, Y2
	VMOVDQA Y12, Y3

pair:
	VPBROADCASTQ (DX), Y4
	VPSHUFB      Y14, Y4, Y4
	TWOPIXELS((AX), Y0)
	TWOPIXELS((AX)(R9*1), Y1)
	TWOPIXELS((AX)(R9*2), Y2)
	TWOPIXELS((AX)(R10*1), Y3)
	ADDQ         $6, AX
	ADDQ         $8, DX
	SUBL         $2, CX
	JG           pair

	FOLD(Y0, X0)
	FOLD(Y1, X1)
	FOLD(Y2, X2)
	FOLD(Y3, X3)
	VPACKSSDW X1, X0, X0
	VPACKSSDW X3, X2, X2
	VPACKUSWB X2, X0, X0
	MOVQ      DI, AX
	PIXEL(0)
	PIXEL(1)
	PIXEL(2)
	PIXEL(3)
	ADDQ      $3, DI
	ADDQ      $span__size, BX
	DECQ      R11
	JNZ       pixel
	VZEROUPPER
	RET

#define EIGHT(offset, sum) \
	VPMOVZXBD offset(AX), Y5; \
	VPMULLD   Y4, Y5, Y5;     \
	VPADDD    Y5, sum, sum

// The order that undoes the interleaving of halves by two packings.
DATA unpacked<>(SB)/8, $0x0703060205010400
GLOBL unpacked<>(SB), RODATA|NOPTR, $8

// 32 bytes at a time. The last 32 may overlap those before.
// func mixRowsAVX2(dst, src *byte, size int, weights *int32, count int)
TEXT ·mixRowsAVX2(SB), NOSPLIT, $0-40
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         size+16(FP), R8
	MOVQ         weights+24(FP), DX
	MOVQ         count+32(FP), R9
	LEAQ         -32(R8), R10
	VPBROADCASTD half<>(SB), Y12
	VPMOVZXBD    unpacked<>(SB), Y13
	XORL         BX, BX

stretch:
	CMPQ    BX, R10
	CMOVQGT R10, BX
	LEAQ    (SI)(BX*1), AX
	XORL    CX, CX
	VMOVDQA Y12, Y0
	VMOVDQA Y12, Y1
	VMOVDQA Y12, Y2
	VMOVDQA Y12, Y3

row:
	VPBROADCASTD (DX)(CX*4), Y4
	EIGHT(0, Y0)
	EIGHT(8, Y1)
	EIGHT(16, Y2)
	EIGHT(24, Y3)
	ADDQ         R8, AX
	INCQ         CX
	CMPQ         CX, R9
	JB           row

	VPSRAD    $const_weightBits, Y0, Y0
	VPSRAD    $const_weightBits, Y1, Y1
	VPSRAD    $const_weightBits, Y2, Y2
	VPSRAD    $const_weightBits, Y3, Y3
	VPACKSSDW Y1, Y0, Y0
	VPACKSSDW Y3, Y2, Y2
	VPACKUSWB Y2, Y0, Y0
	VPERMD    Y0, Y13, Y0
	VMOVDQU   Y0, (DI)(BX*1)
	ADDQ      $32, BX
	CMPQ      BX, R8
	JB        stretch
	VZEROUPPER
	RET
