package netprobe

import (
	"fmt"
	"io/fs"
	"path"
)

// CardErrors returns how many frames have reached an interface with a wrong CRC, and how often its link has gone down
// or come up. sys is the file system at /sys. A count that the system lacks is zero.
func CardErrors(sys fs.FS, name string) (damagedFrames, carrierChanges int64) {
	read := func(file string) (count int64) {
		text, _ := fs.ReadFile(sys, path.Join("class/net", name, file))
		_, _ = fmt.Sscan(string(text), &count)
		return count
	}
	return read("statistics/rx_crc_errors"), read("carrier_changes")
}
