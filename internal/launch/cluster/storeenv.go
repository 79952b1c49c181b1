package cluster

import "github.com/dsort/dsort/internal/data/objects"

// sharesStore reports whether other hosts are to reach a store as this process would.
func (s *Site) sharesStore() bool { return s.UsesStore && !s.IsLocal() }

// environment returns the variables that agents add to their own. They travel on stdin. The caller may
// add to the map.
func (s *Site) environment() (map[string]string, error) {
	if !s.sharesStore() {
		return map[string]string{}, nil
	}
	return objects.Forwarded()
}
