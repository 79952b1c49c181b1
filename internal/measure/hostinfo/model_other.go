//go:build !linux

package hostinfo

import "golang.org/x/sys/unix"

func cpuModel() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string") // it is left empty where there is none
	return name
}
