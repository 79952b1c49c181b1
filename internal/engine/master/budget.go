package master

import "github.com/dsort/dsort/internal/mem"

// budgetOf returns the budget of a new worker. The workers on one host that would each take all of its cores, or all
// of its default memory, divide them. What the user has chosen for a worker stays as it is.
func (m *master) budgetOf(s *session) mem.Budget {
	coreSharers := 1
	memorySharers := int64(1)
	for _, other := range m.sessions {
		if other == s || other.ready == nil || !s.sharesHostWith(other) {
			continue
		}
		if s.ready.AllCores && other.ready.AllCores {
			coreSharers++
		}
		if s.ready.DefaultMemory && other.ready.DefaultMemory {
			memorySharers++
		}
	}
	budget := s.ready.Budget
	budget.Threads = (budget.Threads-1)/coreSharers + 1
	if s.ready.DefaultMemory {
		budget.Memory = max(min(budget.Memory/memorySharers, m.memoryLeftFor(s)), mem.MinBudget)
	}
	return budget
}

// memoryLeftFor limits a worker that joins late, since those that are at work cannot give memory back. It gets at most
// half of what they have left of the host's memory. It also gets no more than an earlier worker there got, because
// the others that were lost with that one may be about to start again too.
func (m *master) memoryLeftFor(s *session) int64 {
	halfOfHost := s.ready.Budget.Memory
	var taken, largest int64
	for _, w := range m.members {
		if !w.defaultMemory || !w.isOnHostOf(s) {
			continue
		}
		largest = max(largest, w.Budget.Memory)
		if w.session != nil {
			taken += w.Budget.Memory
		}
	}
	if largest == 0 {
		return halfOfHost
	}
	return min(halfOfHost-taken/2, largest)
}

// budgetOnReturn returns the budget of a worker that has been started again. Its neighbours may still be away, so the
// budget follows from what the worker had, and not from who is connected.
func (m *master) budgetOnReturn(w *member, s *session) mem.Budget {
	budget := s.ready.Budget
	budget.Threads = min(budget.Threads, w.Budget.Threads) // more would take memory that its chunks were cut for
	if !s.ready.DefaultMemory {
		return budget
	}
	sharers := int64(1)
	for _, other := range m.members {
		if other != w && other.isOnHostOf(s) {
			sharers++
		}
	}
	// An equal share is more than the worker had if its earlier process was given a small --memory.
	budget.Memory = min(budget.Memory, max(w.Budget.Memory, budget.Memory/sharers))
	return budget
}

func (w *member) isOnHostOf(s *session) bool {
	return w.ip == s.ip && w.account.Host.Name == s.ready.Host.Name
}
