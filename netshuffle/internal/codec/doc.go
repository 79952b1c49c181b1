// Package codec compresses the shuffle's frames with whichever method moves them fastest.
//
// Each frame names its method: raw, s2 or zstd, the last two with or without the column codec in front. A frame that
// shrinks by less than 3% goes raw.
//
// The column codec serves fixed-width records of up to 2,048 bytes. It transposes each tile of 64 KiB, so that the same
// byte of all its records lies together. It then stores a constant column as one byte, a column that equals the one
// before as nothing, and a column of at most 16 distinct bytes in half a byte for each row.
//
// To choose a method, a sender measures each method's ratio and time on small probes, and each peer's link on the
// replies that the peer acknowledges. It picks the lowest
//
//	ratio x the link's time + the codec's time / cores
//
// and a close call goes to raw. A codec that is slower than the link would hide the link's speed, so a reply goes raw
// now and then.
package codec
