// Package guest tests dsort under Debian's kernel, in an emulator that has no way to any network. The emulator is about
// a hundred times slower than its host, so the tests judge behaviour and never speed. Run them with "make test-guest".
package guest
