//go:build !noasm

#include "textflag.h"

// WEIGH adds the two words at offset, each times its weight, to X0.
#define WEIGH(offset, weights) \
	VMOVDQU    offset(SI), X1        \
	VPCLMULQDQ $0x00, weights, X1, X2 \
	VPCLMULQDQ $0x11, weights, X1, X1 \
	VPXOR      X2, X1, X1            \
	VPXOR      X1, X0, X0

// func sum100(records *byte, count int, k *crcConstants) uint64
TEXT ·sum100(SB), NOSPLIT, $0-32
	MOVQ    records+0(FP), SI
	MOVQ    count+8(FP), CX
	MOVQ    k+16(FP), AX
	VMOVDQU 0(AX), X4
	VMOVDQU 16(AX), X5
	VMOVDQU 32(AX), X6
	VMOVDQU 48(AX), X7
	VMOVDQU 64(AX), X8
	VMOVDQU 80(AX), X9
	VMOVDQU 96(AX), X10  // reciprocal, polynomial
	VMOVDQU 112(AX), X11 // 0, CRC of zeros
	VPXOR   X12, X12, X12

record:
	PREFETCHT0 1024(SI)
	PREFETCHT0 1088(SI)

	// The last word's weight is x^32, which is where it already lies in a 96-bit sum.
	VMOVQ      92(SI), X0
	VMOVD      (SI), X1
	VMOVQ      84(SI), X2
	VPCLMULQDQ $0x10, X9, X1, X1
	VPCLMULQDQ $0x00, X9, X2, X2
	VPXOR      X1, X0, X0
	VPXOR      X2, X0, X0
	WEIGH(4, X4)
	WEIGH(20, X5)
	WEIGH(36, X6)
	WEIGH(52, X7)
	WEIGH(68, X8)

	// Subtracting quotient times P leaves the remainder alone in the upper half.
	VPCLMULQDQ $0x00, X10, X0, X1
	VPCLMULQDQ $0x10, X10, X1, X1
	VPXOR      X11, X0, X0
	VPXOR      X1, X0, X0
	VPADDQ     X0, X12, X12

	ADDQ $100, SI
	DECQ CX
	JNZ  record

	VPEXTRQ $1, X12, AX
	MOVQ    AX, ret+24(FP)
	RET
