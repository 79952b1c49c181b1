#!/bin/sh
# After a package's removal: takes away what link.sh made. After an upgrade those links still lead somewhere, and stay.
for name in gensort valsort; do
	link=${DPKG_ROOT:-}/usr/bin/$name
	if [ ! -e "$link" ] && [ "$(readlink "$link")" = ../lib/dsort/$name ]; then
		rm "$link"
	fi
done
