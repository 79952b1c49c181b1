package parallel

import (
	"errors"
	"runtime/debug"
)

// ErrFault reports a touch of a mapped page that its file could not supply.
var ErrFault = errors.New("a mapped file was cut short or could not be read")

// Guard calls fn and turns a memory fault on this goroutine into ErrFault.
func Guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(r)
		}
	}()
	return fn()
}
