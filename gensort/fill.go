package gensort

// Records are made in batches, one cheap pass after another while the batch is in the first-level
// cache. A batch never crosses a multiple of 256 or a power of two, so its record numbers differ
// only in their last byte, and share a skew band.
const maxBatch = 256

func batchSize(first uint128) int {
	if first.Hi == 0 && first.Lo < maxBatch {
		return 1<<first.bitLen() - int(first.Lo)
	}
	return maxBatch - int(first.Lo%maxBatch)
}

// fill writes as many whole records as fit in dst, starting with record number first.
func fill(dst []byte, kind Kind, first uint128) {
	var buffer [maxBatch + lookahead]uint128
	x := randomAt(first)
	for len(dst) >= RecordSize {
		count := min(batchSize(first), len(dst)/RecordSize)
		draw(buffer[:count+lookahead], x)
		batch, random := dst[:count*RecordSize], buffer[:count]
		switch kind {
		case "", Binary, Skew:
			formatBinary(batch, buffer[:count+lookahead])
		case ASCII, ASCIISkew:
			asciiPayload.write(batch, random, first)
			putASCIIKeys(batch, random)
		case TeraGen:
			teraGenPayload.write(batch, random, first)
			putBinaryKeys(batch, random)
		}
		switch kind {
		case Skew:
			skewKeys(batch, random, &binarySkew, band(first))
		case ASCIISkew:
			skewKeys(batch, random, &asciiSkew, band(first))
		}
		x = random[count-1]
		dst = dst[len(batch):]
		first = first.add(uint128{Lo: uint64(count)})
	}
}
