//go:build ruleguard

// Package rules holds the lint rules that are dsort's own. .golangci.yml hands them to ruleguard.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

func droppedErrors(m dsl.Matcher) {
	m.Match(`cmp.Or($first, $*_)`).
		Where(m["first"].Type.Implements("error")).
		Report("cmp.Or drops every error but the first; use errors.Join, or return early")
}

func hiddenSideEffects(m dsl.Matcher) {
	m.Match(`if $f($*_); $_ { $*_ }`, `if $f($*_); $_ { $*_ } else { $*_ }`).
		Report("the condition hides a call of $f; make it a statement of its own")
}
