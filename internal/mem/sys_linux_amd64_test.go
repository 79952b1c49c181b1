package mem

import (
	"reflect"
	"testing"

	"github.com/prometheus/procfs"
)

// Other architectures are tested under an emulator, which has mappings of its own.
func TestAFaultCanMapOnlyAPieceOfTheProgram(t *testing.T) {
	trimProgram()
	self, err := procfs.Self()
	if err != nil {
		t.Fatal(err)
	}
	mappings, err := self.ProcMaps()
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range []uintptr{reflect.ValueOf(Free).Pointer(), reflect.ValueOf("a text").Pointer()} {
		var size uintptr
		for _, m := range mappings {
			if m.StartAddr <= address && address < m.EndAddr {
				size = m.EndAddr - m.StartAddr
			}
		}
		if size == 0 || size > programPiece {
			t.Errorf("the mapping at %#x has %d bytes", address, size)
		}
	}
}
