package collect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// infiniband reads the active ports of InfiniBand, Omni-Path and RoCE adapters.
type infiniband struct{ ports }

func (b *infiniband) collect(_ context.Context, node *Node, report *pb.Report) error {
	const class = "sys/class/infiniband"
	devices, err := node.devices(class)
	if err != nil {
		return err
	}
	var readings []portReading
	for _, device := range devices {
		folder := class + "/" + device + "/ports"
		numbers, err := fs.ReadDir(node.Root, folder)
		if err != nil {
			return unexpected(err)
		}
		for _, number := range numbers {
			port := folder + "/" + number.Name()
			state, err := readWord(node.Root, port+"/state")
			if err != nil {
				return unexpected(err)
			}
			if !strings.Contains(state, "ACTIVE") {
				continue
			}
			sent, sentErr := readWords(node.Root, port, "port_xmit_data")
			received, receivedErr := readWords(node.Root, port, "port_rcv_data")
			if err := cmp.Or(sentErr, receivedErr); err != nil {
				return unexpected(err)
			}
			readings = append(readings, portReading{port, sent * 4, received * 4, time.Now()})
		}
	}
	if len(readings) == 0 {
		return absent("no port is active")
	}
	b.report(readings, report)
	return nil
}

// readWords reads a count of 4-byte words. Old drivers keep the 64-bit counters apart from the 32-bit ones.
func readWords(root fs.FS, port, name string) (uint64, error) {
	words, err := readCount(root, port+"/counters_ext/"+name+"_64")
	if errors.Is(err, fs.ErrNotExist) {
		return readCount(root, port+"/counters/"+name)
	}
	return words, err
}
