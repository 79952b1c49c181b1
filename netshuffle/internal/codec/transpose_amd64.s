//go:build !noasm

#include "textflag.h"

// PAIR interleaves 8 bytes of two neighbouring rows. The low lane takes them
// from the rows at R8, the high lane from those 16 further on, at R9.
#define PAIR(x, y) \
	VMOVQ        (R8), x            \
	VMOVQ        (R8)(DX*1), X14    \
	VPBROADCASTQ (R9), Y13          \
	VPBROADCASTQ (R9)(DX*1), Y15    \
	VPBLENDD     $0xF0, Y13, y, y     \
	VPBLENDD     $0xF0, Y15, Y14, Y14 \
	VPUNPCKLBW   Y14, y, y          \
	LEAQ         (R8)(DX*2), R8     \
	LEAQ         (R9)(DX*2), R9

// STORE joins rows 0-7 (upper) with rows 8-15 (lower) and writes two columns.
#define STORE(upper, lower) \
	VPUNPCKLQDQ lower, upper, Y14 \
	VPUNPCKHQDQ lower, upper, Y15 \
	VMOVDQU     Y14, (R10)        \
	VMOVDQU     Y15, (R10)(CX*1)  \
	LEAQ        (R10)(CX*2), R10

// func transposeStripAVX2(dst, src *byte, rows, columns int)
TEXT ·transposeStripAVX2(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ rows+16(FP), CX
	MOVQ columns+24(FP), DX
	LEAQ -8(DX), BX         // where the last group of 8 columns starts
	MOVQ DX, R11
	SHLQ $4, R11            // the distance of 16 rows
	XORQ AX, AX             // the column

group:
	LEAQ  (SI)(AX*1), R8
	LEAQ  (R8)(R11*1), R9
	MOVQ  AX, R10
	IMULQ CX, R10
	ADDQ  DI, R10

	PAIR(X0, Y0)
	PAIR(X1, Y1)
	PAIR(X2, Y2)
	PAIR(X3, Y3)
	PAIR(X4, Y4)
	PAIR(X5, Y5)
	PAIR(X6, Y6)
	PAIR(X7, Y7)

	// Four rows of four columns in each lane.
	VPUNPCKLWD Y1, Y0, Y8
	VPUNPCKHWD Y1, Y0, Y9
	VPUNPCKLWD Y3, Y2, Y10
	VPUNPCKHWD Y3, Y2, Y11
	VPUNPCKLWD Y5, Y4, Y0
	VPUNPCKHWD Y5, Y4, Y1
	VPUNPCKLWD Y7, Y6, Y2
	VPUNPCKHWD Y7, Y6, Y3

	// Eight rows of two columns.
	VPUNPCKLDQ Y10, Y8, Y4
	VPUNPCKHDQ Y10, Y8, Y5
	VPUNPCKLDQ Y11, Y9, Y6
	VPUNPCKHDQ Y11, Y9, Y7
	VPUNPCKLDQ Y2, Y0, Y8
	VPUNPCKHDQ Y2, Y0, Y9
	VPUNPCKLDQ Y3, Y1, Y10
	VPUNPCKHDQ Y3, Y1, Y11

	STORE(Y4, Y8)
	STORE(Y5, Y9)
	STORE(Y6, Y10)
	STORE(Y7, Y11)

	CMPQ    AX, BX
	JEQ     done
	ADDQ    $8, AX
	CMPQ    AX, BX
	CMOVQGT BX, AX // the last group overlaps the one before
	JMP     group

done:
	VZEROUPPER
	RET
