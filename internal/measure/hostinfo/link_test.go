package hostinfo

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestOnlyHardwareHasAPhysicalSpeed(t *testing.T) {
	root := fstest.MapFS{}
	for name, text := range map[string]string{
		"eth0/speed": "25000\n", "eth0/device/uevent": "DRIVER=mlx5_core\nPCI_CLASS=20000\n",
		"eth1/speed": "25000\n", "eth1/device/uevent": "DRIVER=mlx5_core\n",
		"down/speed": "-1\n", "down/device/uevent": "DRIVER=igb\n",
		"slow/speed": "1000\n", "slow/device/uevent": "DRIVER=igb\n",
		"veth/speed":  "10000\n",
		"guest/speed": "10000\n", "guest/device/uevent": "DRIVER=vmxnet3\n",
		"bond/speed": "50000\n", "bond/lower_eth0": "", "bond/lower_eth1": "",
		"backup/speed": "25000\n", "backup/lower_eth0": "", "backup/lower_eth1": "",
		"vlan/speed": "50000\n", "vlan/lower_bond": "",
		"bridge/speed": "10000\n", "bridge/lower_veth": "", "bridge/lower_slow": "",
	} {
		root[interfacesDir+"/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	for name, want := range map[string]int64{
		"eth0": 25e9, "down": 0, "veth": 0, "guest": 0, "absent": 0,
		"bond": 50e9, "backup": 25e9, "vlan": 50e9, "bridge": 1e9,
	} {
		if got := physicalSpeed(root, name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}

func TestTheCardsOfABondAreNamedByTheirOwnAddresses(t *testing.T) {
	root := fstest.MapFS{}
	for name, text := range map[string]string{
		"eth0/device/uevent": "DRIVER=igb\nPCI_ID=8086:1521\n", "eth0/address": "0a\n",
		"eth1/device/uevent": "DRIVER=igb\n", "eth1/address": "0a\n", "eth1/bonding_slave/perm_hwaddr": "0b\n",
		"bond/lower_eth0": "", "bond/lower_eth1": "", "bridge/lower_bond": "", "bridge/lower_veth": "",
	} {
		root[interfacesDir+"/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	want := []resultfile.Part{
		{Name: "eth0", Model: "igb 8086:1521", Serial: "0a"}, {Name: "eth1", Model: "igb", Serial: "0b"},
	}
	if got := cardsBelow(root, "bridge"); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
