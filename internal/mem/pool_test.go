package mem

import "testing"

// marked gets memory, and reports whether it has been used before.
func marked(t *testing.T, p *Pool, size int) (b []byte, reused bool) {
	b, err := p.Get(size)
	if err != nil || len(b) != size {
		t.Fatalf("got %d of %d bytes: %v", len(b), size, err)
	}
	reused = b[0] == 1
	b[0] = 1
	return b, reused
}

func TestAPoolReusesMemoryOnlyWithinItsLimit(t *testing.T) {
	const size = 3 << 20
	for _, c := range []struct {
		name    string
		between func(*Pool) error
		next    int
		want    bool
	}{
		{"the same size", func(*Pool) error { return nil }, size, true},
		{"nearly the same size", func(*Pool) error { return nil }, size - 5000, true},
		{"another size", func(*Pool) error { return nil }, size / 2, false},
		{"beside a small mapping", func(p *Pool) error { return p.Reserve(size) }, size, true},
		{"beside a large mapping", func(p *Pool) error { return p.Reserve(size + 1) }, size, false},
		{"after a trim", (*Pool).Trim, size, false},
	} {
		var p Pool
		p.SetLimit(2 * size)
		b, _ := marked(t, &p, size)
		must(t, p.Put(b))
		must(t, c.between(&p))
		b, reused := marked(t, &p, c.next)
		if reused != c.want {
			t.Errorf("%s: reused is %v", c.name, reused)
		}
		must(t, p.Put(b))
		must(t, p.Trim())
	}
}

func TestAPoolWithoutALimitKeepsNothing(t *testing.T) {
	for _, p := range []*Pool{nil, {}} {
		for range 2 {
			b, reused := marked(t, p, 5<<20)
			if reused {
				t.Errorf("%+v has kept a buffer", p)
			}
			must(t, p.Put(b))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
