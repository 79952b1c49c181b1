package resultfile

import "testing"

func TestAWorkerIsCalledByTheGivenNameOfItsHost(t *testing.T) {
	for want, w := range map[string]Worker{
		"node3:/out":      {Name: "10.0.0.3:/out", Host: Host{Address: "10.0.0.3", Given: "node3"}},
		"node4:7001":      {Name: "[fd00::4]:7001", Host: Host{Address: "fd00::4", Given: "node4"}},
		"10.0.0.3:/out":   {Name: "10.0.0.3:/out", Host: Host{Address: "10.0.0.3"}},
		"10.0.0.33:/out":  {Name: "10.0.0.33:/out", Host: Host{Address: "10.0.0.3", Given: "node3"}},
		"node5:/data/out": {Name: "node5:/data/out", Host: Host{Address: "10.0.0.5", Given: "node5"}},
	} {
		if got := w.Label(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
