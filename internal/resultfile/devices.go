package resultfile

import "fmt"

// Dir is a directory and what is behind it, as far as the system tells.
type Dir struct {
	Path       string `json:"path"`
	Mount      string `json:"mount,omitempty"`
	Device     string `json:"device,omitempty"`
	FileSystem string `json:"file_system,omitempty"`
}

func (d Dir) String() string {
	if d.Mount == "" {
		return d.Path
	}
	return fmt.Sprintf("%s is on %s (%s, mounted at %s)", d.Path, d.Device, d.FileSystem, d.Mount)
}
