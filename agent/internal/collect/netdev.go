package collect

import (
	"cmp"
	"context"
	"io/fs"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// netdev reads plain network devices. Unless the site names its ports, it takes the physical ones
// that are up, since bonds, bridges and VLANs count the same bytes again.
type netdev struct{ ports }

func (n *netdev) collect(_ context.Context, node *Node, report *pb.Report) error {
	const class = "sys/class/net"
	devices, err := node.devices(class)
	if err != nil {
		return err
	}
	var readings []portReading
	for _, device := range devices {
		folder := class + "/" + device
		if len(node.Ports) == 0 && !physicalAndUp(node.Root, folder) {
			continue
		}
		sent, sentErr := readCount(node.Root, folder+"/statistics/tx_bytes")
		received, receivedErr := readCount(node.Root, folder+"/statistics/rx_bytes")
		if err := cmp.Or(sentErr, receivedErr); err != nil {
			return unexpected(err)
		}
		readings = append(readings, portReading{device, sent, received, time.Now()})
	}
	if len(readings) == 0 {
		return absent("no physical network device is up; name one with --ports")
	}
	n.report(readings, report)
	return nil
}

func physicalAndUp(root fs.FS, folder string) bool {
	if _, err := fs.Stat(root, folder+"/device"); err != nil {
		return false
	}
	// Some drivers never say more than "unknown".
	state, _ := readWord(root, folder+"/operstate")
	return state == "up" || state == "unknown"
}
