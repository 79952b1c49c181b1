package validation

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dsort/dsort/gensort"
)

// ExpectedChecksum holds each number that the text of --checksum can mean. Decimal digits can mean all three.
type ExpectedChecksum struct {
	text         string
	hex, decimal *gensort.Checksum
	// counter is the CHECKSUM in a Hadoop job's log: the low 64 bits, as a signed decimal number.
	counter *int64
}

// ParseChecksum reads a checksum in hexadecimal, in decimal, or as Hadoop's counter.
func ParseChecksum(text string) (*ExpectedChecksum, error) {
	want := &ExpectedChecksum{text: strings.TrimSpace(text)}
	var hex gensort.Checksum
	hexErr := hex.UnmarshalText([]byte(text))
	if hexErr == nil {
		want.hex = &hex
	}
	var number gensort.Number
	if err := number.UnmarshalText([]byte(text)); err == nil {
		want.decimal = new(gensort.Checksum(number))
	}
	if counter, err := strconv.ParseInt(want.text, 10, 64); err == nil {
		want.counter = &counter
	}
	if want.hex == nil && want.decimal == nil && want.counter == nil {
		return nil, hexErr
	}
	return want, nil
}

// Check returns an error unless sum is one of the numbers that the text can mean.
func (e *ExpectedChecksum) Check(sum gensort.Checksum) error {
	if e.hex != nil && *e.hex == sum ||
		e.decimal != nil && *e.decimal == sum ||
		e.counter != nil && *e.counter == int64(sum.Lo) {
		return nil
	}
	if e.decimal == nil && e.counter == nil {
		return fmt.Errorf("the checksum is %v, but --checksum expects %v", sum, *e.hex)
	}
	return fmt.Errorf("the checksum is %v, but --checksum expects %s; in decimal it is %v",
		sum, e.text, gensort.Number(sum))
}
