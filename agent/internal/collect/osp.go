package collect

import (
	"cmp"
	"context"
	"io/fs"
	"strings"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const noMDT = absent("this node serves no MDT")

// osp reads, on an MDS, which OSTs it would create a file on. Clients cannot see that.
type osp struct{}

func (osp) collect(_ context.Context, node *Node, report *pb.Report) error {
	names, err := listIn(node.Root, "osp")
	if err != nil {
		return orAbsent(err, noMDT)
	}
	var failure error
	var previous lustre.Target
	var view *pb.OstReport
	for _, name := range names {
		target, ok := lustre.ParseTarget(name)
		if !ok || target.Kind != lustre.KindOST || !strings.Contains(name, "-osc-MDT") {
			continue
		}
		state, err := readCreateState(node.Root, "osp/"+name+"/")
		failure = cmp.Or(failure, err)
		// Each MDT has a device for each OST, and a file may be made on any MDT: one fault is enough.
		if target != previous {
			previous, view = target, newOSTReport(target, pb.OstWitness_OST_WITNESS_METADATA)
			report.Osts = append(report.Osts, view)
		}
		if view.State <= pb.OstState_OST_STATE_ACTIVE {
			view.State = max(view.State, state)
		}
	}
	if view == nil {
		return noMDT
	}
	return unexpected(failure)
}

// The values of prealloc_status are Linux's error numbers, negated.
const (
	statusStarting = -11  // EAGAIN
	statusNoSpace  = -28  // ENOSPC
	statusReadOnly = -30  // EROFS
	statusNoCreate = -105 // ENOBUFS
)

func readCreateState(root fs.FS, folder string) (pb.OstState, error) {
	active, activeErr := readNumber(root, folder+"active")
	if activeErr == nil && active == 0 {
		return pb.OstState_OST_STATE_INACTIVE, nil
	}
	limit, limitErr := readNumber(root, folder+"max_create_count")
	status, statusErr := readNumber(root, folder+"prealloc_status")
	switch err := cmp.Or(activeErr, limitErr, statusErr); {
	case status == statusNoSpace:
		return pb.OstState_OST_STATE_FULL, err
	case status == statusReadOnly:
		return pb.OstState_OST_STATE_READ_ONLY, err
	case status != 0 && status != statusStarting && status != statusNoCreate:
		return pb.OstState_OST_STATE_INACTIVE, err
	case status == statusNoCreate, limitErr == nil && limit == 0:
		return pb.OstState_OST_STATE_CLOSED, err
	case err != nil, status == statusStarting:
		return pb.OstState_OST_STATE_UNSPECIFIED, err
	}
	return pb.OstState_OST_STATE_ACTIVE, nil
}
