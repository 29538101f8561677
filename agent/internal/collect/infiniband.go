package collect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const rdmaClass = "sys/class/infiniband"

// infiniband reads the active ports of InfiniBand, Omni-Path and RoCE adapters.
type infiniband struct{ ports }

func (b *infiniband) collect(_ context.Context, node *Node, report *pb.Report) error {
	devices, err := node.devices(rdmaClass)
	if err != nil {
		return err
	}
	var found portReadings
	var ethernet []string // the folders of the ports that are not InfiniBand or Omni-Path
	native := false
	for _, device := range devices {
		folder := rdmaClass + "/" + device
		numbers, err := fs.ReadDir(node.Root, folder+"/ports")
		if optional(err) != nil {
			return err
		}
		for _, number := range numbers {
			port := folder + "/ports/" + number.Name()
			state, err := readWord(node.Root, port+"/state")
			if err != nil {
				found.add(portReading{}, err)
			}
			if !strings.Contains(state, "ACTIVE") {
				continue
			}
			found.add(readRDMA(node.Root, port, wordSize(node.Root, folder)))
			layer, _ := readWord(node.Root, port+"/link_layer")
			if layer == "Ethernet" || layer == "Unknown" {
				ethernet = append(ethernet, port)
			} else {
				native = true
			}
		}
	}
	if !native && len(ethernet) == 0 && found.failure == nil {
		return absent("no port is active")
	}
	// On Ethernet an adapter's RDMA counters miss TCP, and the kernel's counters miss RDMA, so the two are added.
	// Beside InfiniBand, Ethernet is taken for the management network unless Lustre may run over it.
	if len(node.Ports) > 0 || len(ethernet) > 0 && (!native || usesTCP(node.Root)) {
		for _, device := range ethernetDevices(node, ethernet) {
			found.add(readNetdev(node.Root, device))
		}
	}
	return b.report(found, "no port is active", report)
}

func readRDMA(root fs.FS, port string, wordSize uint64) (portReading, error) {
	sent, sentErr := readWords(root, port, "port_xmit_data")
	received, receivedErr := readWords(root, port, "port_rcv_data")
	return portReading{port, sent * wordSize, received * wordSize, time.Now()}, cmp.Or(sentErr, receivedErr)
}

// wordSize is the bytes that an adapter counts as one. Omni-Path's driver puts 8-byte flits where InfiniBand
// has 4-byte words. Its devices are called hfi1_0 and so on, unless udev has renamed them.
func wordSize(root fs.FS, folder string) uint64 {
	uevent, _ := readWord(root, folder+"/device/uevent")
	if name := path.Base(folder); strings.HasPrefix(name, "hfi") || strings.HasPrefix(name, "opa") || strings.Contains(uevent, "DRIVER=hfi") {
		return 8
	}
	return 4
}

func usesTCP(root fs.FS) bool {
	interfaces, _ := readParsed(root, lnetFolders, "nis", lustre.ParseInterfaces)
	return slices.ContainsFunc(interfaces, func(ni lustre.Interface) bool { return strings.Contains(ni.NID, "@tcp") })
}

// ethernetDevices lists the kernel's devices to count beside some RDMA ports: those that the netdev
// collector would take and, where the site has named adapters, the devices of their ports.
func ethernetDevices(node *Node, ports []string) []string {
	devices, _ := node.netdevs() // a node may have none
	for _, port := range ports {
		if len(node.Ports) == 0 {
			break
		}
		// The port's first address names its device, which may be a bond.
		device, err := readWord(node.Root, port+"/gid_attrs/ndevs/0")
		if err == nil {
			devices = append(devices, device)
			continue
		}
		entries, _ := fs.ReadDir(node.Root, path.Join(port, "../../device/net"))
		for _, entry := range entries {
			devices = append(devices, entry.Name())
		}
	}
	slices.Sort(devices)
	// IP over InfiniBand, hardware type 32, is already in the adapter's own counters.
	return slices.DeleteFunc(slices.Compact(devices), func(device string) bool {
		kind, _ := readWord(node.Root, netClass+"/"+device+"/type")
		return kind == "32"
	})
}

// readWords reads a count of words. Old drivers keep the 64-bit counters apart from the 32-bit ones.
func readWords(root fs.FS, port, name string) (uint64, error) {
	words, err := readCount(root, port+"/counters_ext/"+name+"_64")
	if errors.Is(err, fs.ErrNotExist) {
		return readCount(root, port+"/counters/"+name)
	}
	return words, err
}
