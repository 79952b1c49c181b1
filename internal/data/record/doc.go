// Package record puts fixed-width records in key order, in memory.
//
// Sort orders a chunk of records, and a Merger joins sorted runs. Both are stable. They compare keys as unsigned
// bytes, and turn typed keys into such bytes as they load them.
//
// # Typed keys
//
// The keys 8:i64le:desc and 0:bytes4 give a comparable key of 12 bytes: bytes 15 down to 8, with all bits but the sign
// inverted, and then bytes 0 to 3. Each key's most significant byte comes first. A signed number's sign is inverted,
// and so are the other bits of a negative float. A descending key has all bits inverted once more.
//
// The comparable key is never stored with a record. For any eight bytes of it, window.go prepares one load and one byte
// shuffle for each key that has a share in them, and those run where a plain key would be loaded. So the sort, the
// merge, the runs and the shuffle are the same code for every key.
package record
