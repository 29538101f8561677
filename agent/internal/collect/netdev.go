package collect

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

const netClass = "sys/class/net"

// netdev reads plain network devices. Unless the site names its ports, it takes the physical ones
// that are up, since bonds, bridges and VLANs count the same bytes again.
type netdev struct{ ports }

func (n *netdev) collect(_ context.Context, node *Node, report *pb.Report) error {
	devices, err := node.netdevs()
	if err != nil {
		return err
	}
	var found portReadings
	for _, device := range devices {
		found.add(readNetdev(node.Root, device))
	}
	return n.report(found, "no physical network device is up; name one with --ports", report)
}

func (n *Node) netdevs() ([]string, error) {
	devices, err := n.devices(netClass)
	return slices.DeleteFunc(devices, func(device string) bool {
		return len(n.Ports) == 0 && !physicalAndUp(n.Root, netClass+"/"+device)
	}), err
}

func readNetdev(root fs.FS, device string) (portReading, error) {
	folder := netClass + "/" + device + "/statistics/"
	sent, sentErr := readCount(root, folder+"tx_bytes")
	received, receivedErr := readCount(root, folder+"rx_bytes")
	return portReading{device, sent, received, time.Now()}, cmp.Or(sentErr, receivedErr)
}

func physicalAndUp(root fs.FS, folder string) bool {
	if _, err := fs.Stat(root, folder+"/device"); err != nil {
		return false
	}
	// Some drivers never say more than "unknown".
	state, _ := readWord(root, folder+"/operstate")
	return state == "up" || state == "unknown"
}
