package collect

import (
	"strings"
	"testing"
)

func TestGemini(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		counters := func(xPlus, xMinus string) {
			n.write(geminiFile, "", "timestamp 5 ms\ntraffic:X+ "+xPlus+" bytes\nX-_traffic "+xMinus+" (B)\npackets:X+ 99 packets\n"+
				"traffic:Y+ 0 bytes\nrecvlinkstatus:Y+ 0 lanes\nrecvlinkstatus:X+ 24 lanes")
		}
		counters("1000", "1000")
		n.expect(``) // one reading is no rate
		counters("6000", "1000")
		n.expect(`links {direction: "x+" arriving_bytes_per_second: 1000} links {direction: "x-"}`)
		counters("20", "1050") // a reset, not a spike
		n.expect(`links {direction: "x-" arriving_bytes_per_second: 10}`)
		counters("70", "18446744073709551615")
		n.expect(`links {direction: "x+" arriving_bytes_per_second: 10}`)
		counters("lots", "1")
		n.expect(``)
		n.expectState("gemini", "failed", `metrics: line 2: "lots" is not a count`)
		n.write(geminiFile, "", "traffic:X+ 5 phits")
		n.expect(``)
		n.expectState("gemini", "failed", "not in bytes")
	})
}

const (
	firstPort  = "sys/class/infiniband/mlx5_0/ports/1/"
	secondPort = "sys/class/infiniband/mlx5_1/ports/1/"
	ethernet   = "sys/class/net/eth0/"
)

func TestInfiniBand(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.write(ethernet, "device/vendor", "", "operstate", "up", "statistics/tx_bytes", "1", "statistics/rx_bytes", "1")
		n.write("sys/class/infiniband/mlx5_2/ports/1/", "state", "1: DOWN")
		n.write(firstPort, "state", "4: ACTIVE", "counters/port_xmit_data", "100", "counters/port_rcv_data", "100")
		n.write(secondPort, "state", "4: ACTIVE", "counters/port_xmit_data", "4294967295",
			"counters_ext/port_xmit_data_64", "0", "counters_ext/port_rcv_data_64", "0")
		n.expect(``)
		n.write(firstPort, "counters/port_xmit_data", "150")
		n.write(secondPort, "counters_ext/port_xmit_data_64", "25", "counters_ext/port_rcv_data_64", "5")
		n.expect(`port {sent_bytes_per_second: 60 received_bytes_per_second: 4}`)
		n.write(firstPort, "counters/port_xmit_data", "3")
		n.expect(``) // the other port's rate must not pass for the node's

		n.write(firstPort, "counters/port_xmit_data", "4294967295")
		for range 3 {
			n.expect(``) // nor that of the management network
		}
		n.expectState("infiniband", "failed", "stuck at its maximum")
	})
}

func TestAPortWithoutCountersLosesNoOthersRate(t *testing.T) {
	for name, files := range map[string][]string{
		"iWARP":             {"link_layer", "Ethernet", "counters/port_xmit_data", "N/A (no PMA)", "counters/port_rcv_data", "N/A (no PMA)"},
		"a virtual adapter": {"link_layer", "InfiniBand", "counters/port_xmit_data", "N/A (no PMA)", "counters/port_rcv_data", "N/A (no PMA)"},
		"no counter files":  {"link_layer", "Ethernet"},
	} {
		onNode(t, "compute", func(n *fakeNode) {
			n.Log(name)
			n.write(ethernet, "device/vendor", "", "operstate", "up", "statistics/tx_bytes", "0", "statistics/rx_bytes", "0")
			n.write(firstPort, append(files, "state", "4: ACTIVE")...)
			n.write(secondPort, "state", "4: ACTIVE", "counters/port_xmit_data", "0", "counters/port_rcv_data", "0")
			n.expect(``)
			n.write(secondPort, "counters/port_xmit_data", "25")
			n.write(ethernet, "statistics/tx_bytes", "5000")
			n.expect(`port {sent_bytes_per_second: 20}`)
			n.expectState("infiniband", "ok", "left out")
		})
	}
}

func TestTheManagementNetworkNeverStandsInForInfiniBand(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.write(ethernet, "device/vendor", "", "operstate", "up", "statistics/tx_bytes", "0", "statistics/rx_bytes", "0")
		n.write(firstPort, "state", "4: ACTIVE", "link_layer", "InfiniBand", "counters/port_xmit_data", "N/A (no PMA)")
		for range 3 {
			n.expect(``)
		}
		n.expectState("infiniband", "failed", "N/A (no PMA)")
	})
}

func TestOmniPathCountsEightBytesAsOne(t *testing.T) {
	for device, driver := range map[string]string{"hfi1_0": "", "opap59s0": "", "fabric0": "DRIVER=hfi1"} {
		onNode(t, "compute", func(n *fakeNode) {
			folder := rdmaClass + "/" + device + "/"
			n.write(folder, "device/uevent", driver, "ports/1/state", "4: ACTIVE", "ports/1/counters/port_xmit_data", "0", "ports/1/counters/port_rcv_data", "0")
			n.expect(``)
			n.write(folder, "ports/1/counters/port_xmit_data", "50", "ports/1/counters/port_rcv_data", "5")
			n.expect(`port {sent_bytes_per_second: 80 received_bytes_per_second: 8}`)
		})
	}
}

func TestTCPOverAnRDMAAdapterIsCounted(t *testing.T) {
	// RoCE moves 20 B/s and TCP 1,000. InfiniBand, where there is any, moves 4, and the kernel counts those too.
	for _, tt := range []struct{ ports, infiniband, nid, want string }{
		{"", "1: DOWN", "1@o2ib", "1020"},
		{"mlx5_0", "4: ACTIVE", "1@o2ib", "1020"},
		{"mlx5_0 eth0", "4: ACTIVE", "1@o2ib", "1020"},
		{"", "4: ACTIVE", "1@tcp", "1024"},
		{"", "4: ACTIVE", "1@o2ib", "24"},
	} {
		onNode(t, "compute", func(n *fakeNode) {
			n.node.Ports = strings.Fields(tt.ports)
			n.write(lnetFolder, "nis", nisHeader+tt.nid+" up 1 1 8 0 256 250 2")
			for _, device := range []string{ethernet, "sys/class/net/ib0/"} {
				n.write(device, "device/vendor", "", "operstate", "up", "statistics/tx_bytes", "0", "statistics/rx_bytes", "0")
			}
			n.write(firstPort, "state", "4: ACTIVE", "link_layer", "Ethernet", "gid_attrs/ndevs/0", "eth0", "counters/port_xmit_data", "0", "counters/port_rcv_data", "0")
			n.write(secondPort, "state", tt.infiniband, "link_layer", "InfiniBand", "counters/port_xmit_data", "0", "counters/port_rcv_data", "0")
			n.write("sys/class/net/ib0/", "type", "32")
			n.expect(``)
			n.write("", firstPort+"counters/port_xmit_data", "25", secondPort+"counters/port_xmit_data", "5",
				ethernet+"statistics/tx_bytes", "5000", "sys/class/net/ib0/statistics/tx_bytes", "20")
			n.expect(`port {sent_bytes_per_second: ` + tt.want + `}`)
		})
	}
}

func TestSlingshot(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		const telemetry = "sys/class/cxi/cxi0/device/telemetry/hni_sts_"
		n.write(telemetry, "tx_ok_octets", "100@50.500000000", "rx_ok_octets", "0@50.500000000")
		n.expect(``)
		n.write(telemetry, "tx_ok_octets", "1000@55.000000000", "rx_ok_octets", "45@55.000000000")
		n.expect(`port {sent_bytes_per_second: 200 received_bytes_per_second: 10}`)
		n.expect(``) // a driver that has stopped refreshing does not mean an idle port
		n.write(telemetry, "tx_ok_octets", "1000")
		n.expect(``)
		n.expectState("slingshot", "failed", "not a count and its time")
	})
}

func TestNetworkDevices(t *testing.T) {
	for _, tt := range []struct{ role, ports, want string }{
		{"compute", "", `port {sent_bytes_per_second: 10}`},
		{"compute", "bond0", `port {sent_bytes_per_second: 20}`},
		{"compute", "eth9", ``},
		{"router", "", ``},
		{"router", "eth0", `port {sent_bytes_per_second: 10}`},
	} {
		onNode(t, tt.role, func(n *fakeNode) {
			n.node.Ports = strings.Fields(tt.ports)
			n.write(ethernet, "device/vendor", "", "operstate", "up", "statistics/tx_bytes", "0", "statistics/rx_bytes", "0")
			n.write("sys/class/net/bond0/", "operstate", "up", "statistics/tx_bytes", "0", "statistics/rx_bytes", "0")
			n.expect(``)
			n.write("sys/class/net/", "eth0/statistics/tx_bytes", "50", "bond0/statistics/tx_bytes", "100")
			n.expect(tt.want)
		})
	}
}

func FuzzGemini(f *testing.F) {
	f.Add("timestamp 1 ms\ntraffic:X+ 12 bytes\nrecvlinkstatus:X+ 0\ntraffic:000 1 B\n")
	f.Fuzz(func(t *testing.T, text string) {
		readings, _ := parseGemini(text)
		for _, reading := range readings {
			if d := reading.direction; d != strings.ToValidUTF8(d, "") || !strings.ContainsAny(d[len(d)-1:], "+-") {
				t.Errorf("got the direction %q", d)
			}
		}
	})
}
