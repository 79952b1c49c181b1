//go:build !noasm

#include "go_asm.h"
#include "textflag.h"

// COPY moves a record of size >= 32 bytes from src to dst. The last move overlaps the one before.
// It clobbers AX, CX and Y0 to Y3.
#define COPY(src, dst, size) \
	CMPQ    size, $100;            \
	JNE     anySize;               \
	VMOVDQU (src), Y0;             \
	VMOVDQU 32(src), Y1;           \
	VMOVDQU 64(src), Y2;           \
	MOVL    96(src), AX;           \
	VMOVDQU Y0, (dst);             \
	VMOVDQU Y1, 32(dst);           \
	VMOVDQU Y2, 64(dst);           \
	MOVL    AX, 96(dst);           \
	JMP     copied;                \
anySize:                               \
	XORL    AX, AX;                \
	LEAQ    -32(size), CX;         \
nextVector:                            \
	VMOVDQU (src)(AX*1), Y0;       \
	VMOVDQU Y0, (dst)(AX*1);       \
	ADDQ    $32, AX;               \
	CMPQ    AX, CX;                \
	JLT     nextVector;            \
	VMOVDQU (src)(CX*1), Y0;       \
	VMOVDQU Y0, (dst)(CX*1);       \
copied:

// WINDOW sets word to the window w, which has a part or more, on the record at rec. X4 must be zero.
// The last three arguments name its labels. It clobbers AX, CX, X0 and X1.
#define WINDOW(w, rec, word, more, picked, ready) \
	MOVQ     window_parts(w), AX;                \
	MOVQ     (window_parts+8)(w), CX;            \
	MOVQ     part_at(AX), word;                  \
	VMOVQ    (rec)(word*1), X0;                  \
	VPSHUFB  part_shuffle(AX), X0, X0;           \
	DECQ     CX;                                 \
	JEQ      picked;                             \
more:                                            \
	ADDQ     $part__size, AX;                    \
	MOVQ     part_at(AX), word;                  \
	VMOVQ    (rec)(word*1), X1;                  \
	VPSHUFB  part_shuffle(AX), X1, X1;           \
	VPOR     X1, X0, X0;                         \
	DECQ     CX;                                 \
	JNE      more;                               \
picked:                                          \
	VMOVQ    X0, word;                           \
	XORQ     window_flip(w), word;               \
	MOVQ     window_negative(w), CX;             \
	TESTQ    CX, CX;                             \
	JEQ      ready;                              \
	VPCMPGTB X0, X4, X0;                         \
	VPEXTRQ  $1, X0, AX;                         \
	ANDQ     CX, AX;                             \
	XORQ     AX, word;                           \
ready:

// func extract(entries []entry, keys []byte, stride int, windowMask, first uint64)
TEXT ·extract(SB), NOSPLIT, $0-72
	MOVQ  entries_base+0(FP), DI
	MOVQ  entries_len+8(FP), CX
	MOVQ  keys_base+24(FP), SI
	MOVQ  stride+48(FP), BX
	MOVQ  windowMask+56(FP), R8
	MOVQ  first+64(FP), R9
	IMUL3Q $48, BX, R10         // how far ahead to prefetch
	TESTQ CX, CX
	JEQ   done

loop:
	PREFETCHT1 (SI)(R10*1)
	MOVQ       (SI), AX
	BSWAPQ     AX
	ANDQ       R8, AX
	ORQ        R9, AX
	MOVQ       AX, (DI)
	ADDQ       BX, SI
	ADDQ       $8, DI
	INCQ       R9
	DECQ       CX
	JNE        loop

done:
	RET

// func loadTypedAVX2(entries []entry, records []byte, size int, w *window, windowMask, indexMask uint64, ahead int)
TEXT ·loadTypedAVX2(SB), NOSPLIT, $0-88
	MOVQ  entries_base+0(FP), DI
	MOVQ  entries_len+8(FP), R13
	MOVQ  size+48(FP), BX
	MOVQ  w+56(FP), R11
	MOVQ  indexMask+72(FP), R12
	VPXOR X4, X4, X4
	TESTQ R13, R13
	JEQ   done

	// R10 and R14 lead from a record to the first and the last part of the one to prefetch.
	MOVQ   ahead+80(FP), R10
	IMULQ  BX, R10
	MOVQ   R10, R14
	MOVQ   window_parts(R11), AX
	IMUL3Q $part__size, (window_parts+8)(R11), CX
	ADDQ   part_at(AX), R10
	ADDQ   (part_at-part__size)(AX)(CX*1), R14

loop:
	MOVQ       (DI), R9
	ANDQ       R12, R9
	MOVQ       R9, SI
	IMULQ      BX, SI
	ADDQ       records_base+24(FP), SI
	PREFETCHT1 (SI)(R10*1)
	PREFETCHT1 (SI)(R14*1)
	WINDOW(R11, SI, R8, more, picked, ready)
	ANDQ       windowMask+64(FP), R8
	ORQ        R9, R8
	MOVQ       R8, (DI)
	ADDQ       $8, DI
	DECQ       R13
	JNE        loop

done:
	RET

// func prefetchKeys(entries []entry, keys []byte, indexMask uint64, stride int)
TEXT ·prefetchKeys(SB), NOSPLIT, $0-64
	MOVQ  entries_base+0(FP), DI
	MOVQ  entries_len+8(FP), CX
	MOVQ  keys_base+24(FP), SI
	MOVQ  indexMask+48(FP), R8
	MOVQ  stride+56(FP), BX
	TESTQ CX, CX
	JEQ   done

loop:
	MOVQ       (DI), AX
	ANDQ       R8, AX
	IMULQ      BX, AX
	PREFETCHT0 (SI)(AX*1)
	PREFETCHT0 7(SI)(AX*1)
	ADDQ       $8, DI
	DECQ       CX
	JNE        loop

done:
	RET

// func spread(places *histogram, to, from []entry, d digit)
TEXT ·spread(SB), NOSPLIT, $0-72
	MOVQ  places+0(FP), R8
	MOVQ  to_base+8(FP), DI
	MOVQ  from_base+32(FP), SI
	MOVQ  from_len+40(FP), R9
	MOVQ  d_shift+56(FP), CX
	MOVQ  d_mask+64(FP), R10
	TESTQ R9, R9
	JEQ   done

loop:
	MOVQ       (SI), AX
	MOVQ       AX, BX
	SHRQ       CX, BX
	ANDQ       R10, BX
	MOVL       (R8)(BX*4), DX
	MOVQ       AX, (DI)(DX*8)
	PREFETCHT0 64(DI)(DX*8)      // the bucket's next line
	PREFETCHT0 1024(SI)
	INCL       DX
	MOVL       DX, (R8)(BX*4)
	ADDQ       $8, SI
	DECQ       R9
	JNE        loop

done:
	RET

// func gatherAVX2(dst, records []byte, entries []entry, indexMask uint64, size int)
TEXT ·gatherAVX2(SB), NOSPLIT, $0-88
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), R8
	ADDQ DI, R8                  // end of dst
	MOVQ records_base+24(FP), R9
	MOVQ entries_base+48(FP), R10
	MOVQ entries_len+56(FP), R11
	LEAQ -8(R10)(R11*8), R11     // last entry
	MOVQ indexMask+72(FP), R12
	MOVQ size+80(FP), BX

loop:
	// Prefetch the record 48 entries on, or the last one.
	LEAQ       384(R10), DX
	CMPQ       DX, R11
	CMOVQHI    R11, DX
	MOVQ       (DX), DX
	ANDQ       R12, DX
	IMULQ      BX, DX
	ADDQ       R9, DX
	PREFETCHT0 (DX)
	PREFETCHT0 64(DX)
	PREFETCHT0 -1(DX)(BX*1)

	MOVQ  (R10), SI
	ANDQ  R12, SI
	IMULQ BX, SI
	ADDQ  R9, SI
	COPY(SI, DI, BX)
	ADDQ  $8, R10
	ADDQ  BX, DI
	CMPQ  DI, R8
	JCS   loop
	VZEROUPPER
	RET

// func mergeAVX2(dst []byte, nodes []Node, cursors []cursor, size, keyOffset int, maskHi, maskLo uint64,
//	typed *[2]window) int
//
// R8:R9 is the winner's node, whose low half is its source: the winner is live throughout.
TEXT ·mergeAVX2(SB), NOSPLIT, $0-120
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), R13
	ADDQ DI, R13                 // end of dst
	MOVQ nodes_base+24(FP), R10
	MOVQ size+72(FP), BX
	MOVQ keyOffset+80(FP), R12
	MOVQ (R10), R8
	MOVQ 8(R10), R9
	VPXOR X4, X4, X4

loop:
	MOVL   R9, DX                // source
	IMUL3Q $cursor__size, DX, R11
	ADDQ   cursors_base+48(FP), R11
	MOVQ   cursor_at(R11), R14
	MOVQ   cursor_block(R11), SI
	ADDQ   R14, SI
	COPY(SI, DI, BX)
	ADDQ   BX, DI
	ADDQ   BX, R14
	MOVQ   R14, cursor_at(R11)
	MOVQ   (cursor_block+8)(R11), CX
	SUBQ   R14, CX               // what is left of the block
	JEQ    done
	MOVQ   R11, R14

	// Go on to the record after the source's next one, or to that one if it is the last.
	ADDQ    BX, SI
	LEAQ    (SI)(BX*1), AX
	CMPQ    CX, BX
	CMOVQHI AX, SI

	// By the time this source wins again, the records after that one are in the cache.
	PREFETCHT0 64(SI)(BX*2)
	PREFETCHT0 128(SI)(BX*2)

	MOVQ  typed+104(FP), R11
	TESTQ R11, R11
	JNE   typedHead

	MOVQ   (SI)(R12*1), R8
	MOVQ   4(SI)(R12*1), R9
	BSWAPQ R8
	BSWAPQ R9
	SHLQ   $32, R9
	ANDQ   maskHi+88(FP), R8
	ANDQ   maskLo+96(FP), R9
	ORQ    DX, R9

replay:
	// Keep that record's node for later, and take the next record's.
	MOVQ (cursor_ahead+Node_Hi)(R14), AX
	MOVQ (cursor_ahead+Node_Lo)(R14), CX
	MOVQ R8, (cursor_ahead+Node_Hi)(R14)
	MOVQ R9, (cursor_ahead+Node_Lo)(R14)
	MOVQ AX, R8
	MOVQ CX, R9

	// Replay the matches on the way up. DX is twice the node's number, so that 8*DX is its offset.
	ADDQ nodes_len+32(FP), DX
	ANDQ $-2, DX

match:
	MOVQ    (R10)(DX*8), AX
	MOVQ    8(R10)(DX*8), CX
	MOVQ    AX, SI
	CMPQ    CX, R9
	SBBQ    R8, SI               // carry: the held node wins
	MOVQ    AX, SI
	MOVQ    CX, R11
	CMOVQCS R8, SI
	CMOVQCS R9, R11
	CMOVQCS AX, R8
	CMOVQCS CX, R9
	MOVQ    SI, (R10)(DX*8)
	MOVQ    R11, 8(R10)(DX*8)
	SHRQ    $2, DX
	ADDQ    DX, DX
	JNE     match

	CMPQ DI, R13
	JCS  loop

done:
	MOVQ R8, (R10)
	MOVQ R9, 8(R10)
	SUBQ dst_base+0(FP), DI
	MOVQ DI, ret+112(FP)
	VZEROUPPER
	RET

typedHead:
	WINDOW(R11, SI, R8, moreHi, pickedHi, readyHi)
	MOVQ DX, R9
	ADDQ $window__size, R11
	CMPQ (window_parts+8)(R11), $0
	JEQ  replay
	WINDOW(R11, SI, R9, moreLo, pickedLo, readyLo)
	ORQ  DX, R9
	JMP  replay
