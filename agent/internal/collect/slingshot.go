package collect

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// slingshot reads HPE Cassini adapters.
type slingshot struct{ ports }

func (s *slingshot) collect(_ context.Context, node *Node, report *pb.Report) error {
	const class = "sys/class/cxi"
	devices, err := node.devices(class)
	if err != nil {
		return err
	}
	var found portReadings
	for _, device := range devices {
		folder := class + "/" + device + "/device/telemetry/"
		sent, at, sentErr := readTelemetry(node.Root, folder+"hni_sts_tx_ok_octets")
		received, _, receivedErr := readTelemetry(node.Root, folder+"hni_sts_rx_ok_octets")
		found.add(portReading{device, sent, received, at}, cmp.Or(sentErr, receivedErr))
	}
	return s.report(found, "there is no device in /"+class, report)
}

// readTelemetry reads "<value>@<seconds>.<nanoseconds>". The driver refreshes
// its counters on a timer of its own, so its time is the one to divide by.
func readTelemetry(root fs.FS, path string) (uint64, time.Time, error) {
	text, err := readWord(root, path)
	if err != nil {
		return 0, time.Time{}, err
	}
	count, stamp, _ := strings.Cut(text, "@")
	whole, fraction, _ := strings.Cut(stamp, ".")
	seconds, secondsErr := strconv.ParseInt(whole, 10, 64)
	nanoseconds, fractionErr := strconv.ParseInt(fraction, 10, 64)
	if secondsErr != nil || fractionErr != nil {
		return 0, time.Time{}, fmt.Errorf("/%s holds %q, not a count and its time", path, text)
	}
	value, err := parseCount(path, count)
	return value, time.Unix(seconds, nanoseconds), err
}
