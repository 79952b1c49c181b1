//go:build !linux

package mem

// PreferHugePages asks for a mapping to be on huge pages, where the system has them.
func PreferHugePages([]byte) {}

func trimProgram() {}

func avoidHugePages([]byte) {}
