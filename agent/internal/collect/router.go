package collect

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const noLNet = absent("LNet is not loaded, or debugfs is not mounted: there is no /sys/kernel/debug/lnet or /proc/sys/lnet")

// router reads an LNet router's view of itself.
type router struct {
	bytes, messages, drops counter
	devices                *lnetDevices
}

func (r *router) collect(_ context.Context, node *Node, report *pb.Report) error {
	interfaces, err := readParsed(node.Root, lnetFolders, "nis", lustre.ParseInterfaces)
	if err != nil {
		return orAbsent(err, noLNet)
	}
	view := &pb.RouterReport{}
	report.Router = view
	for _, ni := range interfaces {
		up := ni.Up && !r.devices.linkDown(node.Root, ni.NID)
		view.Interfaces = append(view.Interfaces, &pb.RouterInterface{Nid: ni.NID, Up: up, Credits: new(ni.Credits)})
	}
	return unexpected(cmp.Or(readForwarding(node, view), r.readRates(node, view), optional(readBuffers(node, view))))
}

func readForwarding(node *Node, view *pb.RouterReport) error {
	forwarding, err := forwards(node.Root)
	if err == nil {
		view.Forwarding = &forwarding
	}
	return err
}

func forwards(root fs.FS) (bool, error) {
	// The kernel makes this file a row at a time, and only its first line is wanted.
	text, err := readIn(root, lnetFolders, "routes", 256)
	if err != nil {
		return false, err
	}
	forwarding, err := lustre.ParseForwarding(text)
	if err != nil {
		return false, fmt.Errorf("routes: %w", err)
	}
	return forwarding, nil
}

func (r *router) readRates(node *Node, view *pb.RouterReport) error {
	stats, err := readParsed(node.Root, lnetFolders, "stats", lustre.ParseLNetStats)
	if err != nil {
		return err
	}
	now := time.Now()
	view.ForwardedBytesPerSecond = r.bytes.rate(stats.RoutedBytes, now)
	view.ForwardedMessagesPerSecond = r.messages.rate(stats.RoutedMessages, now)
	view.DroppedMessagesPerSecond = r.drops.rate(stats.DroppedMessages, now)
	return nil
}

func readBuffers(node *Node, view *pb.RouterReport) (err error) {
	view.BufferCredits, err = readParsed(node.Root, lnetFolders, "buffers", func(text []byte) (*int64, error) {
		credits, found, err := lustre.ParseBuffers(text)
		if err != nil || !found {
			return nil, err
		}
		return &credits, nil
	})
	return err
}
