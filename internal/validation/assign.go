package validation

import (
	"cmp"
	"slices"
	"strings"
)

// clusterFile is one file, however many agents see it.
type clusterFile struct {
	look  appearance
	local string // see sighting
	// views has each agent that sees the file, in the agents' order.
	views []view
	// reader is the one of the views through which the file is read.
	reader view
}

// view is an agent's way to a file.
type view struct {
	agent int
	path  string
}

// is reports whether an agent's sighting of the same appearance is of this file, and not of a copy.
func (f *clusterFile) is(agent int, s sighting) bool {
	if f.local != "" && s.Local != "" {
		return f.local == s.Local
	}
	return f.views[len(f.views)-1].agent != agent
}

// assignFiles returns the distinct files among the agents' listings, in order of name, each with its reader. Files of
// one name are in the order of the agents, and then in that of their listings.
func assignFiles(listings []hostListing) []*clusterFile {
	var files []*clusterFile
	alike := map[appearance][]*clusterFile{}
	for agent, listing := range listings {
		for _, s := range listing.Files {
			i := slices.IndexFunc(alike[s.Look], func(f *clusterFile) bool { return f.is(agent, s) })
			if i < 0 {
				i = len(alike[s.Look])
				alike[s.Look] = append(alike[s.Look], &clusterFile{look: s.Look})
				files = append(files, alike[s.Look][i])
			}
			file := alike[s.Look][i]
			file.local = cmp.Or(file.local, s.Local)
			file.views = append(file.views, view{agent, s.Path})
		}
	}
	chooseReaders(slices.Clone(files), len(listings))
	slices.SortStableFunc(files, func(a, b *clusterFile) int { return strings.Compare(a.look.Name, b.look.Name) })
	return files
}

// chooseReaders gives each file to the agent that has least to read among those that see it. The files that leave
// little choice come first, and then the large ones.
func chooseReaders(files []*clusterFile, agents int) {
	slices.SortStableFunc(files, func(a, b *clusterFile) int {
		return cmp.Or(cmp.Compare(len(a.views), len(b.views)), cmp.Compare(b.look.Size, a.look.Size))
	})
	load := make([]int64, agents)
	for _, file := range files {
		file.reader = slices.MinFunc(file.views, func(a, b view) int {
			return cmp.Compare(load[a.agent], load[b.agent])
		})
		load[file.reader.agent] += file.look.Size
	}
}
