#!/bin/sh
# After a package's installation: stands in for gensort and valsort, unless the machine has its own.
root=${DPKG_ROOT:-}
for name in gensort valsort; do
	link=$root/usr/bin/$name
	if [ ! -e "$link" ] && [ ! -L "$link" ] && [ ! -e "$root/usr/local/bin/$name" ]; then
		ln -s ../lib/dsort/$name "$link"
	fi
done
