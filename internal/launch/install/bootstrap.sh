# Finds or receives one build of the program, and becomes it. Run by a host's sh; see install.go.

is_build() {
	[ -x "$1" ] && [ "$({ sha256sum || shasum -a 256; } 2>/dev/null <"$1")" = "$sum  -" ]
}

answer() {
	printf '\n%s %s\n' "$mark" "$1"
}

fail() {
	printf '%s\n' "$1" >&2
	exit 1
}

# Another host may have the build. Its checksum makes it as good as one from the launcher.
# Debian's busybox crashes on wget's own option for a timeout.
download() {
	[ -n "$url" ] || return
	http_proxy='' timeout 15 wget -q -O - "$url" </dev/null 2>/dev/null | head -c "$size" >"$draft"
	is_build "$draft"
}

receive() {
	{ mkdir -p "$cache" && draft=$(mktemp "$cache/.draft.XXXXXX"); } ||
		fail "cannot keep a copy of the program in $cache; set XDG_CACHE_HOME there, or install it as $original"
	trap 'rm -f "$draft"' EXIT
	trap 'exit 1' HUP INT PIPE TERM
	{ echo '#!/bin/sh' >"$draft" && chmod 700 "$draft"; } || fail "cannot copy the program to $cache"
	"$draft" 2>/dev/null ||
		fail "programs cannot run from $cache, as when it is mounted noexec; set XDG_CACHE_HOME there to a directory where they can, or install the program as $original"
	if ! download; then
		answer "lacks the program"
		head -c "$size" >"$draft" || fail "cannot copy the program to $cache"
		is_build "$draft" || fail "the copy in $cache is cut short, or cannot be checked with sha256sum"
	fi
	# Hosts may share a home. A link never replaces a copy that another of them already runs.
	ln "$draft" "$program" 2>/dev/null || is_build "$program" || mv -f "$draft" "$program" || exit 1
	rm -f "$draft"
	find "$cache" -type f \( -name 'dsort-*' -o -name '.draft.*' \) -mtime +30 -exec rm -f {} + 2>/dev/null
}

introduce() {
	mark=$1
	answer "$(uname -sm)"
}

bootstrap() {
	original=$1 sum=$2 size=$3 loader=$4 url=$5
	shift 5
	[ -e "${loader:-/}" ] || { answer "lacks the loader"; exit; }
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/dsort/bin
	program=$cache/dsort-$(printf %.16s "$sum")
	if is_build "$original"; then
		program=$original
	elif is_build "$program"; then
		touch -c "$program" 2>/dev/null
	else
		receive
	fi
	answer starts
	exec "$program" "$@"
}

