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

DATA hexDigits<>+0(SB)/8, $"01234567"
DATA hexDigits<>+8(SB)/8, $"89ABCDEF"
GLOBL hexDigits<>(SB), RODATA|NOPTR, $16

// func spellPayloadsAVX2(dst *byte, random *uint128, count int, number byte, template *[100]byte, digitAt *[64]byte)
TEXT ·spellPayloadsAVX2(SB), NOSPLIT, $0-48
	MOVQ           dst+0(FP), DI
	MOVQ           random+8(FP), SI
	MOVQ           count+16(FP), CX
	MOVBLZX        number+24(FP), DX
	MOVQ           template+32(FP), AX
	MOVQ           digitAt+40(FP), BX
	MOVL           0(AX), R8
	VMOVDQU        4(AX), Y4
	VMOVDQU        36(AX), Y5
	VMOVDQU        68(AX), Y6
	VMOVDQU        0(BX), Y7
	VMOVDQU        32(BX), Y8
	VBROADCASTI128 hexDigits<>(SB), Y9
	MOVL           $0x0F, AX
	VMOVD          AX, X10
	VPBROADCASTB   X10, Y10

record:
	// The random number's low seven bytes and the record number's last, as 16 digits in each lane.
	MOVQ         8(SI), AX
	ROLQ         $8, AX
	MOVB         DX, AX
	RORQ         $8, AX
	VMOVQ        AX, X0
	VPBROADCASTQ X0, Y0
	VPSRLW       $4, Y0, Y1
	VPUNPCKLBW   Y1, Y0, Y0
	VPAND        Y10, Y0, Y0
	VPSHUFB      Y0, Y9, Y0

	VPSHUFB Y7, Y0, Y1
	VPSHUFB Y8, Y0, Y2
	VPOR    Y5, Y1, Y1
	VPOR    Y6, Y2, Y2
	MOVL    R8, 0(DI)
	VMOVDQU Y4, 4(DI)
	VMOVDQU Y1, 36(DI)
	VMOVDQU Y2, 68(DI)
	INCL    DX
	ADDQ    $16, SI
	ADDQ    $100, DI
	DECQ    CX
	JNZ     record

	VZEROUPPER
	RET
