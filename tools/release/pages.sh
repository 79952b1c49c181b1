#!/bin/sh
# Writes the man pages and the shells' completions into a directory.
set -eu
out=$1
export CGO_ENABLED=0 GOFLAGS=-trimpath
rm -rf "$out"
mkdir -p "$out/man"
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) go run -buildvcs=true -tags man ./cmd/dsort "$out/man"
gzip -9n "$out"/man/*
go build -o "$out/dsort" ./cmd/dsort
for shell in bash fish zsh; do
	"$out/dsort" completion $shell >"$out/dsort.$shell"
done
