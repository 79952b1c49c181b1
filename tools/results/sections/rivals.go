package sections

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/dsort/dsort/tools/results/harness"
)

var (
	duckDB = &harness.Peer{
		Name:    "DuckDB",
		Version: "duckdb --version",
		Install: harness.RunInstaller,
	}
	ips4o = &harness.Peer{
		Name: "IPS4o",
		Version: `g++ -std=c++17 -O3 -DNDEBUG -march=native -fopenmp tools/ips4o/driver.cpp -o "$BIN/ips4o" -latomic &&
		echo "$(dpkg-query -Wf '${Version}' libips4o-dev), g++ $(g++ -dumpfullversion) -O3 -march=native"`,
		Install: harness.RunInstaller,
	}
)

func gnuSort(arguments string) string {
	return fmt.Sprintf("LC_ALL=C sort -S 50%% --parallel=%d -T tmp%s", runtime.GOMAXPROCS(0), arguments)
}

// duckSort sorts ASCII records as lines of one column, with no sniffing, quoting or splitting.
func duckSort(in harness.Dataset, key string, settings ...string) string {
	const plain = `header=false, quote='', escape='', delim=e'\x01', new_line='\r\n'`
	query := fmt.Sprintf("COPY (FROM read_csv('%s', columns={line: 'VARCHAR'}, auto_detect=false, %s)\n"+
		"  ORDER BY %s) TO 'out' (FORMAT csv, %s)",
		in.Name, plain, key, strings.ReplaceAll(plain, "=", " "))
	statements := slices.Concat([]string{"SET temp_directory='tmp'"}, settings, []string{query})
	return `duckdb -c "` + strings.Join(statements, ";\n  ") + `"`
}
