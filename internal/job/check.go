package job

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/hostlist"
)

// Limits on one job, beside hostlist.MaxNames on its nodes.
const (
	// MaxRanks bounds the ranks that do I/O, and with them the files.
	MaxRanks = 10_000_000
	// MaxJobStripes bounds the stripes of all files together.
	MaxJobStripes = 20_000_000
	// MaxEffort is the hardest search.
	MaxEffort = 9
)

// Lustre's limits on one layout.
const (
	MaxStripes    = 2000
	StripeUnit    = 64 << 10
	MaxStripeSize = 4<<30 - StripeUnit
)

// Count checks all that can be checked without a site, and returns the number of nodes listed,
// of ranks that do I/O, and of files. It expands no list. Its error is a *Fault.
func (s Spec) Count() (nodes, ranks, files int, err error) {
	if err := s.checkValues(); err != nil {
		return 0, 0, 0, err
	}
	nodes, err = hostlist.Count(s.Nodes)
	if err != nil {
		return 0, 0, 0, Faultf("nodes", "%v", err)
	}
	switch {
	case nodes == 0:
		return 0, 0, 0, Faultf("nodes", "the job has none; give a host list, such as nid[00001-00064]")
	case s.Writers > nodes:
		return 0, 0, 0, Faultf("writers", "%d is more than the job's %d nodes; lower it or list more nodes", s.Writers, nodes)
	}
	ranks, err = s.countRanks(nodes)
	if err != nil {
		return 0, 0, 0, err
	}
	files = ranks
	if s.Pattern == SharedFile {
		files = max(s.SharedFiles, 1)
	}
	switch {
	case files > ranks:
		err = Faultf("shared_files", "%d is more than the job's %d ranks; lower it", files, ranks)
	case files*s.StripeCount > MaxJobStripes:
		err = Faultf("stripe_count", "%d files of %d stripes are more than the limit of %d stripes; lower it", files, s.StripeCount, MaxJobStripes)
	case s.BytesPerRank > math.MaxInt64/2/int64(ranks):
		err = Faultf("bytes_per_rank", "%d ranks would move more than 4EiB; check its unit", ranks)
	default:
		err = s.checkExisting(files)
	}
	if err != nil {
		return 0, 0, 0, err
	}
	return nodes, ranks, files, nil
}

func (s Spec) checkValues() error {
	shared := s.Pattern == SharedFile
	switch {
	case s.Filesystem == "":
		return Faultf("filesystem", "it is missing; name the Lustre file system, such as scratch")
	case !slices.Contains([]Pattern{"", FilePerProcess, SharedFile, SingleWriter}, s.Pattern):
		return Faultf("pattern", "%.40q is unknown; write %s, %s or %s", s.Pattern, FilePerProcess, SharedFile, SingleWriter)
	case !slices.Contains([]Distribution{"", Block, Cyclic}, s.Distribution):
		return Faultf("distribution", "%.40q is unknown; write block or cyclic", s.Distribution)
	case !slices.Contains([]string{"", "write", "read"}, s.Direction):
		return Faultf("direction", "%.40q is unknown; write read or write", s.Direction)
	case s.Strategy != "" && !slices.Contains(Strategies, s.Strategy):
		return Faultf("strategy", "%.40q is unknown; choose one of %v", s.Strategy, Strategies)
	case s.BytesPerRank <= 0:
		return Faultf("bytes_per_rank", "it is missing or zero; give what one rank moves, such as 2GiB")
	case s.RanksPerNode < 0 || s.RanksPerNode > MaxRanks:
		return Faultf("ranks_per_node", "%d is outside 1-%d; correct it", s.RanksPerNode, MaxRanks)
	case s.RanksPerNode > 0 && s.TasksPerNode != "":
		return Faultf("tasks_per_node", "ranks_per_node is given too; keep one of them")
	case s.StripeCount < 0 || s.StripeCount > MaxStripes:
		return Faultf("stripe_count", "%d is outside 1-%d; correct it, or leave it out to have it chosen", s.StripeCount, MaxStripes)
	case s.Writers < 0:
		return Faultf("writers", "%d is negative; give a number of nodes, or leave it out to use all", s.Writers)
	case s.Writers > 0 && s.TasksPerNode != "":
		return Faultf("writers", "chosen nodes all get the same number of ranks; give ranks_per_node in place of tasks_per_node")
	case s.Writers > 1 && s.Pattern == SingleWriter:
		return Faultf("writers", "a single writer is on one node; write 1 to have it chosen, or leave it out")
	case s.TransferSize < 0 || s.TransferSize > MaxStripeSize:
		return Faultf("transfer_size", "it must be below 4GiB, as a stripe is; give the size of one read or write, such as 4MiB")
	case s.TransferSize > s.BytesPerRank:
		return Faultf("transfer_size", "it is more than bytes_per_rank; give the size of one read or write")
	case s.Strided && !shared:
		return Faultf("strided", "only a shared file can be; remove it, or write pattern: %s", SharedFile)
	case s.Strided && s.TransferSize == 0:
		return Faultf("strided", "the size of a rank's turn is missing; add transfer_size, such as 4MiB")
	case s.SharedFiles < 0 || s.SharedFiles > 0 && !shared:
		return Faultf("shared_files", "it takes a number from 1, and pattern: %s; correct or remove it", SharedFile)
	case s.Effort < 0 || s.Effort > MaxEffort:
		return Faultf("effort", "%d is outside 1-%d; correct it", s.Effort, MaxEffort)
	case math.IsNaN(s.MinGain) || math.IsInf(s.MinGain, 0):
		return Faultf("min_gain", "it is no number; give a share, such as 0.05")
	}
	return checkLayout(s.Layout)
}

func (s Spec) checkExisting(files int) error {
	switch {
	case len(s.Existing) == 0:
		return nil
	case len(s.Existing) != files:
		return Faultf("existing", "it has %d layouts and the job has %d files; give one for each file", len(s.Existing), files)
	case s.StripeCount > 0:
		return Faultf("stripe_count", "existing files keep their stripes; remove it")
	}
	stripes := 0
	for i, layout := range s.Existing {
		if n := len(layout.OSTs); n == 0 || n > MaxStripes {
			return Faultf("existing", "file %d has %d OSTs; list from 1 to %d", i, n, MaxStripes)
		}
		if size := layout.StripeSize; size < 0 || size > MaxStripeSize || size%StripeUnit != 0 {
			return Faultf("existing", "file %d has a stripe size of %d bytes; Lustre's are multiples of 64KiB below 4GiB", i, size)
		}
		stripes += len(layout.OSTs)
		if stripes > MaxJobStripes {
			return Faultf("existing", "the files have more than the limit of %d stripes; split the job", MaxJobStripes)
		}
	}
	return nil
}
