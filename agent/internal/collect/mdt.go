package collect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// mdt reads the metadata operations of the MDTs that this node serves, and each job's part of them.
type mdt struct {
	served map[string]*servedMDT
}

type servedMDT struct {
	operations counter
	jobs       jobCounters
}

func (m *mdt) collect(_ context.Context, node *Node, report *pb.Report) error {
	earlier := m.served
	m.served = map[string]*servedMDT{}
	names, err := listIn(node.Root, "mdt")
	if err != nil {
		return orAbsent(err, noMDT)
	}
	format := jobIDFormat(node.Root)
	var failure error
	for _, name := range names {
		target, ok := lustre.ParseTarget(name)
		if !ok || target.Kind != lustre.KindMDT {
			continue
		}
		m.served[name] = cmp.Or(earlier[name], &servedMDT{})
		view := &pb.MdtReport{Filesystem: strings.ToValidUTF8(target.Filesystem, "?"), Index: uint32(target.Index)}
		failure = cmp.Or(failure, m.served[name].read(node.Root, "mdt/"+name+"/", format, view))
		if view.OperationsPerSecond != nil || len(view.Jobs) > 0 {
			report.Mdts = append(report.Mdts, view)
		}
	}
	if len(m.served) == 0 {
		return noMDT
	}
	if errors.Is(failure, fs.ErrNotExist) {
		return remark("md_stats or job_stats is missing, so metadata operations are not all counted")
	}
	return failure
}

func (s *servedMDT) read(root fs.FS, folder string, format lustre.JobIDFormat, view *pb.MdtReport) error {
	total, totalErr := readParsed(root, lustreFolders, folder+"md_stats", lustre.ParseOperations)
	if totalErr == nil {
		view.OperationsPerSecond = s.operations.rate(total.Operations, time.Now())
	}
	sums, seconds, err := s.jobs.advance(root, folder+"job_stats", format, func(w lustre.Work) uint64 { return w.Operations })
	for _, sum := range sums[:min(len(sums), maxMetadataJobs)] {
		view.Jobs = append(view.Jobs, &pb.JobOperations{
			JobId: sum.id, Uid: sum.uid, Operations: sum.Operations,
			OperationsPerSecond: float64(sum.Operations) / seconds, Seconds: float64(sum.Microseconds) / 1e6,
		})
	}
	return cmp.Or(err, totalErr)
}
