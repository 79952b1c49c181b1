#!/bin/sh
# GNU sort, on one host. It sorts lines, so the records must be text:
#
#     dsort bench --data ascii --sorter dsort --sorter examples/sorters/gnu-sort.sh
LC_ALL=C exec sort --buffer-size=50% --parallel="$(nproc)" --temporary-directory="$DSORT_TMP" \
	--output="$DSORT_OUTPUT/part-0" "$DSORT_INPUT"/*
