package collect

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// inventory reads what the node has mounted, its LNet addresses and its Lustre release.
type inventory struct{}

func (inventory) collect(_ context.Context, node *Node, report *pb.Report) error {
	found := &pb.NodeInventory{}
	report.Inventory = found
	mounts, mountsErr := readMounts(node.Root)
	for _, mount := range mounts {
		found.Filesystems = append(found.Filesystems, strings.ToValidUTF8(mount.Filesystem, "?"))
	}
	slices.Sort(found.Filesystems)
	found.Filesystems = slices.Compact(found.Filesystems)

	if text, err := readIn(node.Root, lustreFolders, "version", 256); err == nil {
		found.LustreVersion = strings.ToValidUTF8(lustre.ParseVersion(text), "?")
	}
	interfaces, err := readParsed(node.Root, lnetFolders, "nis", lustre.ParseInterfaces)
	for _, ni := range interfaces {
		found.Nids = append(found.Nids, ni.NID)
	}
	return cmp.Or(orAbsent(err, noLNet), optional(mountsErr))
}

// readMounts prefers the first process's table: an agent in a container or
// a sandbox has mounts of its own, and the tools it runs see the host's.
func readMounts(root fs.FS) ([]lustre.Mount, error) {
	text, err := readIn(root, []string{"proc/1/", "proc/"}, "mounts", maxFile)
	return lustre.ParseMounts(text), err
}
