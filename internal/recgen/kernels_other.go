//go:build !amd64 || noasm

package recgen

func maskWindows(dst, fields []byte) { maskWindowsGo(dst, fields) }
