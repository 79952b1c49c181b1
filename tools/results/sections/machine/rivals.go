package machine

import "github.com/dsort/dsort/tools/results/harness"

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

// ips4oSort returns the command that sorts either "records" or an "index". The input is one file.
func ips4oSort(mode string) string {
	return "ips4o " + mode + ` "$DSORT_INPUT"/* "$DSORT_OUTPUT/part-0"`
}
