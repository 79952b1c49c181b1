#!/bin/sh
# DuckDB, on one host. It reads each record as a line of one column, so the records must be text:
#
#     dsort bench --data ascii --sorter dsort --sorter 'examples/sorters/duckdb.sh [MEMORY]'
#
# In memory it is quickest on the key alone. With a limit such as 400MB, it spills less if the whole line is the key.
set -eu
key='left(line, 10)'
limit=
if [ $# -gt 0 ]; then
	key=line
	limit="SET memory_limit = '$1';"
fi
cd "$DSORT_OUTPUT"
exec duckdb -bail -c "
	SET temp_directory = getenv('DSORT_TMP'); $limit
	COPY (
		FROM read_csv(getenv('DSORT_INPUT') || '/*', columns = {line: 'VARCHAR'}, auto_detect = false,
			header = false, quote = '', escape = '', delim = e'\x01', new_line = '\r\n')
		ORDER BY $key
	) TO 'part-0' (FORMAT csv, header false, quote '', escape '', delim e'\x01', new_line '\r\n')"
