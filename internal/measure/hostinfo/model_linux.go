package hostinfo

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// cpuModel returns the first processor's name. ARM kernels give only the numbers of its maker and design, which
// procfs drops, so the file is read by hand.
func cpuModel() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	info := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		key = strings.TrimSpace(key)
		info[key] = cmp.Or(info[key], strings.TrimSpace(value))
	}
	if info["model name"] == "" && info["CPU part"] != "" {
		return fmt.Sprintf("ARM implementer %s part %s", info["CPU implementer"], info["CPU part"])
	}
	return cmp.Or(info["model name"], info["cpu"])
}
