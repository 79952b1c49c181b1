//go:build !noasm

#include "textflag.h"

// func maskWindowsAVX2(dst, fields *byte, count int, mask *[100]byte)
TEXT ·maskWindowsAVX2(SB), NOSPLIT, $0-32
	MOVQ    dst+0(FP), DI
	MOVQ    fields+8(FP), SI
	MOVQ    count+16(FP), CX
	MOVQ    mask+24(FP), AX
	VMOVDQU 0(AX), Y4
	VMOVDQU 32(AX), Y5
	VMOVDQU 64(AX), Y6
	MOVL    96(AX), DX

record:
	VPXOR   0(SI), Y4, Y0
	VPXOR   32(SI), Y5, Y1
	VPXOR   64(SI), Y6, Y2
	MOVL    96(SI), AX
	XORL    DX, AX
	VMOVDQU Y0, 0(DI)
	VMOVDQU Y1, 32(DI)
	VMOVDQU Y2, 64(DI)
	MOVL    AX, 96(DI)
	ADDQ    $10, SI
	ADDQ    $100, DI
	DECQ    CX
	JNZ     record

	VZEROUPPER
	RET
