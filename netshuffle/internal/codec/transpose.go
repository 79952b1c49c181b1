package codec

// transposeGo sets dst[c*rows+r] to src[r*columns+c].
func transposeGo(dst, src []byte, rows, columns int) {
	r := 0
	for ; r+4 <= rows; r += 4 {
		first := src[r*columns:][:columns]
		second := src[(r+1)*columns:][:columns]
		third := src[(r+2)*columns:][:columns]
		fourth := src[(r+3)*columns:][:columns]
		for c := range first {
			*(*[4]byte)(dst[c*rows+r:]) = [4]byte{first[c], second[c], third[c], fourth[c]}
		}
	}
	for ; r < rows; r++ {
		for c, value := range src[r*columns:][:columns] {
			dst[c*rows+r] = value
		}
	}
}
