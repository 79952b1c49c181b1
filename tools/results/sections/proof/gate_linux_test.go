package proof

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Otherwise only "make prove-gate" would notice that the clock has moved.
func TestTheSlowerBuildFindsItsClock(t *testing.T) {
	source, err := os.ReadFile(filepath.Join("../../../..", clockFile))
	if n := strings.Count(string(source), clockReading); n != 1 {
		t.Errorf("%s has %s %d times (%v); change clockFile and clockReading", clockFile, clockReading, n, err)
	}
}
