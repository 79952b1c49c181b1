// Package gensort generates and validates the records of the sort benchmark.
//
// The records, checksums and summary files are byte for byte those of Ordinal's gensort and
// valsort 1.5; the TeraGen kind is that of Apache Hadoop. Other kinds and record sizes are this
// package's own. A record depends only on its kind, its size and its number, so any part of a data
// set can be made anywhere. Validation takes any record layout.
//
// # Records
//
// A record has 100 bytes, of which the first ten are its key. Record N draws on X(N+1) of the sequence
//
//	X(0) = 0
//	X(n+1) = 0x2360ED051FC65DA44385DF649FCCF645 * X(n) + 0x4A696D47726179524950202020202001  (mod 2^128)
//
// The kinds differ in what they take from it:
//
//   - A [Binary] key is the top ten bytes of X(N+1). The payload is the same of X(N+2) to X(N+10), XOR a fixed mask.
//   - An [ASCII] key is ten printable characters. Two spaces follow, N in 32 hex digits, two spaces, 13 hex digits of
//     X(N+1) four times each, and CR LF.
//   - The skewed kinds replace up to six leading bytes of the key by a shared prefix, which changes as N passes a power
//     of two. So the start of a file is no guide to the rest.
//   - A [TeraGen] key is the binary one. The bytes 00 11 follow, N in 32 hex digits, 88 99 AA BB, 12 hex digits of
//     X(N+1) four times each, and CC DD EE FF.
//   - This package's own kinds have a random payload, from a PCG generator that is seeded with X(N+1).
//
// At another record size, a binary record is cut short or extended by random bytes. An ASCII record keeps its key and
// its CR LF, and the text between them is cut short or repeated.
//
// The checksum is the 128-bit sum of each whole record's CRC-32, with the IEEE polynomial.
//
// # Summary files
//
// A stored summary has 280 bytes. A number takes 16 of them: its high 64 bits and then its low 64 bits, each
// little-endian.
//
//	0    the index of the first unordered record, or 0
//	16   the number of unordered records
//	32   the number of records
//	48   the number of duplicate keys
//	64   the checksum
//	80   the first record
//	180  the last record
//
// A file may hold several summaries end to end. A summary does not record the key's layout, or whether case was
// ignored.
package gensort
