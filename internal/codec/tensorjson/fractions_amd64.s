#include "textflag.h"

// EACH64 and EACH32 set every lane of a vector to a constant.
#define EACH64(value, vector) MOVQ $(value), AX; VPBROADCASTQ AX, vector
#define EACH32(value, vector) MOVL $(value), AX; VPBROADCASTD AX, vector

// SMEAR sets the bits of AX that lie so far below a set one, within each 16.
#define SMEAR(distance, within) MOVQ AX, DX; SHRQ $distance, DX; ANDQ within, DX; ORQ DX, AX

// PUT writes four floats. groups has 16 bytes for each: a zero, and three numbers of four digits. starts has ",-0." in the
// place of that zero, with a zero byte for a sign that is left out. The digits are split as in splitDigits.
#define PUT(groups, starts) \
	VPMULLD     Z27, groups, Z8    \
	VPSRLD      $20, Z8, Z8        \ // the hundreds
	VPMULLW     Z28, Z8, Z9        \
	VPSUBD      Z9, groups, Z9     \
	VPSLLD      $16, Z9, Z9        \
	VPORD       Z9, Z8, Z8         \ // pairs of digits
	VPMULHUW    Z29, Z8, Z9        \ // their tens
	VPMULLW     Z30, Z9, Z10       \
	VPSUBW      Z10, Z8, Z8        \
	VPSLLW      $8, Z8, Z8         \
	VPORD       Z9, Z8, Z8         \ // a digit in each byte
	VPTESTMB    Z8, Z8, K1         \
	KMOVQ       K1, AX             \
	SMEAR(1, R10)                  \ // keep all up to the last digit that is no zero
	SMEAR(2, R11)                  \
	SMEAR(4, R12)                  \
	SMEAR(8, R13)                  \
	KMOVQ       AX, K1             \
	VPORD       Z31, Z8, Z8        \
	VMOVDQA32   starts, K7, Z8     \
	VPTESTMB    Z8, Z8, K1, K1     \ // but for a sign that is left out
	VPCOMPRESSB.Z Z8, K1, Z8       \
	VMOVDQU64   Z8, (DI)           \
	KMOVQ       K1, AX             \
	POPCNTQ     AX, AX             \
	ADDQ        AX, DI

// order has the first four floats of a group go to the low halves of four lanes of 16 bytes, and the others to the high halves.
DATA order<>+0(SB)/8, $0x0000000400000000
DATA order<>+8(SB)/8, $0x0000000500000001
DATA order<>+16(SB)/8, $0x0000000600000002
DATA order<>+24(SB)/8, $0x0000000700000003
GLOBL order<>(SB), RODATA|NOPTR, $32

// The steps and the names are those of appendFloat32, with a float in each lane of 64 bits.
//
// func putFractionsAVX512(text []byte, floats []float32, table *fractionTable) (taken, written int)
TEXT ·putFractionsAVX512(SB), NOSPLIT, $0-72
	MOVQ text_base+0(FP), DI
	MOVQ floats_base+24(FP), SI
	MOVQ floats_len+32(FP), CX
	MOVQ table+48(FP), BX
	XORQ R8, R8
	ANDQ $-8, CX

	VMOVDQU order<>(SB), Y11
	EACH64(0x7fffff, Z12)
	EACH64(0xff, Z13)
	EACH64(150-24, Z14)         // less an exponent, this is the place in the table
	EACH64(16, Z15)
	EACH64(0x800000, Z16)
	EACH64(1, Z17)
	EACH64(0xcccccccd, Z18)     // 2^35 / 10
	EACH64(10, Z19)
	EACH64(2882303762, Z20)     // 2^50 / 5^8
	EACH64(100000000, Z21)
	EACH64(109951163, Z22)      // 2^40 / 10^4
	EACH64(10000, Z23)
	EACH64(0x2e30002c, Z24)     // ",", no sign, "0."
	EACH64(0x2d00, Z25)         // "-"
	EACH32(10486, Z27)          // 2^20 / 100
	EACH32(100, Z28)
	EACH32(0x199a199a, Z29)     // 2^16 / 10, twice
	EACH32(0x000a000a, Z30)
	EACH32(0x30303030, Z31)     // "0000"
	MOVL  $0x5555, AX
	KMOVW AX, K6                // the low half of each lane
	MOVL  $0x1111, AX
	KMOVW AX, K7                // the start of each float's 16 bytes
	MOVQ  $0x7fff7fff7fff7fff, R10
	MOVQ  $0x3fff3fff3fff3fff, R11
	MOVQ  $0x0fff0fff0fff0fff, R12
	MOVQ  $0x00ff00ff00ff00ff, R13

next:
	CMPQ R8, CX
	JGE  done

	VPERMD    (SI)(R8*4), Y11, Y0
	VPMOVZXDQ Y0, Z0            // raw
	VPSRLQ    $23, Z0, Z1
	VPANDQ    Z13, Z1, Z1
	VPSUBQ    Z1, Z14, Z1       // the place in the table
	VPCMPUQ   $1, Z15, Z1, K1   // which must be below 16,
	VPTESTMQ  Z12, Z0, K1, K1   // and not that of a power of two
	KMOVW     K1, AX
	CMPL      AX, $0xff
	JNE       done

	VPERMD.Z (BX), Z1, K6, Z2    // fives
	VPERMD.Z 64(BX), Z1, K6, Z3  // fractionBits
	VPERMD.Z 128(BX), Z1, K6, Z1 // padding
	VPANDQ   Z12, Z0, Z4
	VPORQ    Z16, Z4, Z4
	VPADDQ   Z4, Z4, Z4
	VPMULUDQ Z2, Z4, Z4          // middle
	VPSUBQ   Z2, Z4, Z5
	VPSRLVQ  Z3, Z5, Z5          // low
	VPADDQ   Z2, Z4, Z6
	VPSRLVQ  Z3, Z6, Z6          // high
	VPSRLVQ  Z3, Z4, Z7
	VPANDQ   Z17, Z7, Z7         // isOdd
	VPSLLVQ  Z3, Z17, Z2
	VPSRLQ   $1, Z2, Z2
	VPSUBQ   Z17, Z2, Z2
	VPADDQ   Z2, Z4, Z4
	VPADDQ   Z7, Z4, Z4
	VPSRLVQ  Z3, Z4, Z4          // number
	VPMULUDQ Z18, Z6, Z6
	VPSRLQ   $35, Z6, Z6
	VPMULUDQ Z19, Z6, Z6         // multipleOfTen
	VPCMPUQ  $6, Z5, Z6, K1      // which is taken if it is above low
	VMOVDQA64 Z6, K1, Z4

	VPMULUDQ Z1, Z4, Z4          // twelve decimals
	VPSRLQ   $8, Z4, Z1
	VPMULUDQ Z20, Z1, Z1
	VPSRLQ   $50, Z1, Z1         // the first four
	VPMULUDQ Z21, Z1, Z2
	VPSUBQ   Z2, Z4, Z4
	VPMULUDQ Z22, Z4, Z2
	VPSRLQ   $40, Z2, Z2         // the next four
	VPMULUDQ Z23, Z2, Z3
	VPSUBQ   Z3, Z4, Z4          // the last four
	VPSLLQ   $32, Z1, Z1
	VPSLLQ   $32, Z4, Z4
	VPORQ    Z4, Z2, Z2

	VPSRAD $31, Z0, Z0
	VPANDQ Z25, Z0, Z0
	VPORQ  Z24, Z0, Z0           // starts

	VPUNPCKLQDQ Z2, Z1, Z3
	VPUNPCKHQDQ Z2, Z1, Z4
	VPUNPCKHQDQ Z0, Z0, Z5
	PUT(Z3, Z0)
	PUT(Z4, Z5)
	ADDQ $8, R8
	JMP  next

done:
	VZEROUPPER
	SUBQ text_base+0(FP), DI
	MOVQ R8, taken+56(FP)
	MOVQ DI, written+64(FP)
	RET
