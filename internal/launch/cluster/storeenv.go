package cluster

import "github.com/dsort/dsort/internal/data/objects"

// environment returns the variables that agents add to their own. They travel on stdin. The caller may
// add to the map.
func (s *Site) environment() (map[string]string, error) {
	if !s.UsesStore || s.IsLocal() {
		return map[string]string{}, nil
	}
	return objects.Forwarded()
}
