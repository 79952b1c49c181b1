package link

import "time"

// forsaken is how long a link must be idle before it is taken to be of no more use.
const forsaken = 10 * time.Second

// Usage is what decides which idle link closes when another needs its place. Both ends decide alike, so they come to
// keep the same links.
type Usage struct {
	Opened time.Time
	// IdleSince is zero for a link that has never been of use.
	IdleSince time.Time
}

// ClosesBefore reports whether a link should close rather than the other one. Forsaken links go first, and then the
// youngest. A merge asks its peers in turn, so the link that has been idle longest is the next to be needed: closing
// that one would make every request pay for a handshake as soon as there is one peer too many.
func (u Usage) ClosesBefore(other Usage, now time.Time) bool {
	if now.Sub(u.IdleSince) >= forsaken || now.Sub(other.IdleSince) >= forsaken {
		return u.IdleSince.Before(other.IdleSince)
	}
	return u.Opened.After(other.Opened)
}
