//go:build !amd64 || noasm

package recgen

import "github.com/dsort/dsort/internal/uint128"

func maskWindows(dst, fields []byte) { maskWindowsGo(dst, fields) }

func spellPayloads(dst []byte, random []uint128.Uint128, number byte, p *payload) {
	spellPayloadsGo(dst, random, number, p)
}
