package collect

import (
	"io/fs"
	"strings"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxExports bounds the files that a server reads in a round to count streams, one for each client and OST.
const maxExports = 4096

// exportCounters counts the clients that move data on one OST, which is how a busy OST is shared.
type exportCounters struct {
	last map[string]lustre.Traffic // by NID; nil unless the last reading worked
}

// read leaves the streams unknown where the OST has more clients than limit, or its exports cannot be read.
func (e *exportCounters) read(root fs.FS, folder string, limit int, view *pb.OstReport) {
	if view.ReadBytesPerSecond != nil && view.GetReadBytesPerSecond()+view.GetWrittenBytesPerSecond() == 0 && e.last != nil {
		view.Streams = new(uint32(0)) // no client's counters have moved either
		return
	}
	last := e.last
	e.last = nil
	// Even to list the exports of a large machine is too much.
	count, _ := readNumber(root, folder+"num_exports")
	if count > int64(limit) {
		return
	}
	nids, err := listIn(root, folder+"exports")
	if err != nil || len(nids) > limit {
		return
	}
	now, streams := make(map[string]lustre.Traffic, len(nids)), uint32(0)
	for _, nid := range nids {
		if !strings.Contains(nid, "@") {
			continue
		}
		// A client may leave between the listing and this.
		stats, err := readParsed(root, lustreFolders, folder+"exports/"+nid+"/stats", lustre.ParseStats)
		if err != nil {
			continue
		}
		now[nid] = stats.Traffic()
		if now[nid].Read > last[nid].Read || now[nid].Written > last[nid].Written {
			streams++
		}
	}
	if len(now) == 0 {
		return
	}
	e.last = now
	if last != nil {
		view.Streams = &streams
	}
}
