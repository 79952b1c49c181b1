//go:build !noasm

#include "go_asm.h"
#include "textflag.h"

// COPY moves a record of size >= 32 bytes from src to dst, and leaves both at its end. The last move overlaps the one
// before. It clobbers R19, F0 and F1.
#define COPY(src, dst, size) \
	SUB     $32, size, R19;    \
nextVector:                        \
	FLDPQ.P 32(src), (F0, F1); \
	FSTPQ.P (F0, F1), 32(dst); \
	SUBS    $32, R19, R19;     \
	BGT     nextVector;        \
	ADD     R19, src;          \
	ADD     R19, dst;          \
	FLDPQ.P 32(src), (F0, F1); \
	FSTPQ.P (F0, F1), 32(dst)

// func prefetchKeys(entries []entry, keys []byte, indexMask uint64, stride int)
TEXT ·prefetchKeys(SB), NOSPLIT, $0-64
	MOVD entries_base+0(FP), R0
	MOVD entries_len+8(FP), R1
	MOVD keys_base+24(FP), R2
	MOVD indexMask+48(FP), R3
	MOVD stride+56(FP), R4
	CBZ  R1, done

loop:
	MOVD.P 8(R0), R5
	AND    R3, R5
	MADD   R4, R2, R5, R5
	PRFM   (R5), PLDL1KEEP
	ADD    $7, R5
	PRFM   (R5), PLDL1KEEP
	SUB    $1, R1
	CBNZ   R1, loop

done:
	RET

// func gatherNEON(dst, records []byte, entries []entry, indexMask uint64, size int)
TEXT ·gatherNEON(SB), NOSPLIT, $0-88
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	ADD  R0, R1                 // end of dst
	MOVD records_base+24(FP), R2
	MOVD entries_base+48(FP), R3
	MOVD entries_len+56(FP), R4
	ADD  R4<<3, R3, R4
	SUB  $8, R4                 // last entry
	MOVD indexMask+72(FP), R5
	MOVD size+80(FP), R6
	SUB  $1, R6, R7

loop:
	// Prefetch the record 48 entries on, or the last one.
	ADD  $384, R3, R8
	CMP  R4, R8
	CSEL HI, R4, R8, R8
	MOVD (R8), R8
	AND  R5, R8
	MADD R6, R2, R8, R8
	PRFM (R8), PLDL1KEEP
	PRFM 64(R8), PLDL1KEEP
	ADD  R7, R8
	PRFM (R8), PLDL1KEEP

	MOVD.P 8(R3), R9
	AND    R5, R9
	MADD   R6, R2, R9, R9
	COPY(R9, R0, R6)
	CMP    R1, R0
	BLO    loop
	RET

// func mergeNEON(dst []byte, nodes []Node, cursors []cursor, size, keyOffset int, maskHi, maskLo uint64) int
//
// R9:R10 is the winner's node, whose low half is its source: the winner is live throughout.
TEXT ·mergeNEON(SB), NOSPLIT, $0-112
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	ADD  R0, R1                 // end of dst
	MOVD nodes_base+24(FP), R2
	MOVD nodes_len+32(FP), R3
	MOVD cursors_base+48(FP), R4
	MOVD size+72(FP), R5
	MOVD keyOffset+80(FP), R6
	MOVD maskHi+88(FP), R7
	MOVD maskLo+96(FP), R8
	MOVD $cursor__size, R20
	LDP  (R2), (R9, R10)

loop:
	MOVWU R10, R11              // source
	MADD  R20, R4, R11, R12
	MOVD  cursor_at(R12), R13
	LDP   cursor_block(R12), (R14, R15)
	ADD   R13, R14
	COPY(R14, R0, R5)
	ADD   R5, R13
	MOVD  R13, cursor_at(R12)
	CMP   R15, R13
	BEQ   done

	// By the time this source wins again, the records after its next one are in the cache.
	ADD  R5<<1, R14, R15
	PRFM 64(R15), PLDL1KEEP
	PRFM 128(R15), PLDL1KEEP

	ADD   R6, R14
	MOVD  (R14), R9
	MOVWU 8(R14), R10
	REV   R9, R9
	REV   R10, R10
	AND   R7, R9
	AND   R8, R10
	ORR   R11, R10

	// Replay the matches on the way up from the source's leaf.
	ADD R3, R11
	B   up

match:
	ADD  R11<<4, R2, R12
	LDP  (R12), (R14, R15)
	CMP  R10, R15
	SBCS R9, R14, R13           // borrow: the held node wins
	CSEL LO, R9, R14, R16
	CSEL LO, R10, R15, R17
	CSEL LO, R14, R9, R9
	CSEL LO, R15, R10, R10
	STP  (R16, R17), (R12)

up:
	LSR  $1, R11
	CBNZ R11, match

	CMP R1, R0
	BLO loop

done:
	STP  (R9, R10), (R2)
	MOVD dst_base+0(FP), R1
	SUB  R1, R0
	MOVD R0, ret+104(FP)
	RET
