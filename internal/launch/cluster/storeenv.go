package cluster

import "github.com/dsort/dsort/internal/data/objects"

// environment returns the variables that agents add to their own. They travel on stdin.
func (s *Site) environment() (map[string]string, error) {
	if !s.UsesStore || s.IsLocal() {
		return nil, nil
	}
	return objects.Forwarded()
}
