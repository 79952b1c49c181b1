// Package input gives a job its input, from files or from objects. It lists them, refuses those that are not what the
// job needs, loads ranges of them, and notices when one has changed.
//
// To tell records from other data, it looks at the first 4 KiB of each file, and for text also at the middle and the
// end. It knows compressed files, archives and formats with a header by their signatures, and text by lines that are
// not one record each. Random records pass for one of those with a chance of about 1 in 10^11. Records of 1 or 2 bytes
// cannot be told from text, and a format that it does not know is taken as records.
package input
