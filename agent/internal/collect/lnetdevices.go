package collect

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// devicesPause is how often lnetctl is asked while a router's NIDs stay the same.
const devicesPause = time.Minute

// lnetDevices learns which network devices carry each of a router's NIDs, since LNet may go on calling an
// interface up after its device has lost the link. Only lnetctl can say, and it can hang. So this is
// a collector of its own, which adds nothing to the report and never delays the router's.
type lnetDevices struct {
	byNID atomic.Pointer[map[string][]string]

	nids  []string // as they were when lnetctl was last asked
	asked time.Time
	err   error
}

func (d *lnetDevices) collect(ctx context.Context, node *Node, _ *pb.Report) error {
	// The router collector reports any fault in these two files.
	forwarding, _ := forwards(node.Root)
	if !forwarding {
		return absent("this node does not forward")
	}
	interfaces, _ := readParsed(node.Root, lnetFolders, "nis", lustre.ParseInterfaces)
	var nids []string
	for _, ni := range interfaces {
		nids = append(nids, ni.NID)
	}
	if time.Since(d.asked) < devicesPause && slices.Equal(nids, d.nids) {
		return d.err
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	byNID, err := lnetctl.Tool{Runner: node.Runner}.Devices(ctx)
	if err == nil {
		d.byNID.Store(&byNID)
	}
	d.nids, d.asked, d.err = nids, time.Now(), err
	return err
}

// linkDown reports whether the kernel says that every device of a NID has lost its link.
// It does not for a NID whose device it does not know, such as one on Gemini or Slingshot.
func (d *lnetDevices) linkDown(root fs.FS, nid string) bool {
	byNID := d.byNID.Load()
	if byNID == nil || len((*byNID)[nid]) == 0 {
		return false
	}
	for _, device := range (*byNID)[nid] {
		device, _, _ = strings.Cut(device, ":") // an alias such as eth0:1 shares its device's link
		state, _ := readWord(root, netClass+"/"+device+"/operstate")
		carrier, _ := readWord(root, netClass+"/"+device+"/carrier")
		if state != "down" && state != "lowerlayerdown" && state != "notpresent" && carrier != "0" {
			return false
		}
	}
	return true
}
