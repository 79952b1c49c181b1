package bench_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/dsort/dsort/bench"
)

func Example() {
	bench.Serve() // first in main

	options := bench.Options{Size: 10_000_000, Trials: 2, Dirs: []string{os.TempDir()}, NoProbe: true}
	result, err := bench.Run(context.Background(), options)
	if err != nil {
		log.Panic(err)
	}
	for _, trial := range result.Trials {
		fmt.Println(trial.Records, "records, checksum", trial.Checksum)
	}
	// Output:
	// 100000 records, checksum c3068574c6ff
	// 100000 records, checksum c3068574c6ff
}
