package leader

import (
	"slices"
	"strings"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

var (
	ostStatuses = map[pb.OstState]site.OSTStatus{
		pb.OstState_OST_STATE_ACTIVE: site.OSTActive, pb.OstState_OST_STATE_DEGRADED: site.OSTDegraded,
		pb.OstState_OST_STATE_INACTIVE: site.OSTInactive, pb.OstState_OST_STATE_READ_ONLY: site.OSTReadOnly,
		pb.OstState_OST_STATE_CLOSED: site.OSTClosed, pb.OstState_OST_STATE_FULL: site.OSTFull,
	}
	ostFlags = map[pb.OstFlag]osthealth.Flag{
		pb.OstFlag_OST_FLAG_CLEAR: osthealth.Clear, pb.OstFlag_OST_FLAG_MARKED: osthealth.Marked,
		pb.OstFlag_OST_FLAG_KEPT: osthealth.Kept, pb.OstFlag_OST_FLAG_FOREIGN: osthealth.Foreign,
	}
	ostWorks = map[pb.OstWork]osthealth.Work{
		pb.OstWork_OST_WORK_READS: osthealth.Reads, pb.OstWork_OST_WORK_WRITES: osthealth.Writes, pb.OstWork_OST_WORK_COMMITS: osthealth.Commits,
	}
	ostSources = map[pb.OstWitness]telemetry.Source{
		pb.OstWitness_OST_WITNESS_SERVER: telemetry.FromServer, pb.OstWitness_OST_WITNESS_METADATA: telemetry.FromMetadata,
		pb.OstWitness_OST_WITNESS_CLIENT: telemetry.FromClient,
	}
)

// collectorPrefix begins the name of each pb.CollectorState. Package telemetry has the rest, in lower case.
const collectorPrefix = "COLLECTOR_STATE_"

// convertAll converts each item of a list.
func convertAll[From, To any](list []From, convert func(From) To) (converted []To) {
	converted = slices.Grow(converted, len(list))
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func toInt(n uint32) int { return int(n) }

func registrationFromProto(m *pb.Registration) telemetry.Registration {
	return telemetry.Registration{
		Name: m.GetName(), ClaimedRole: m.GetRole(), ClaimedCoordinates: m.GetCoordinates(), NIDs: m.GetNids(),
		AgentVersion: m.GetAgentVersion(), LustreVersion: m.GetLustreVersion(), MayApply: m.GetMayApply(), Protocol: m.GetProtocol(),
	}
}

func registrationToProto(r telemetry.Registration) *pb.Registration {
	return &pb.Registration{
		Name: r.Name, Role: r.ClaimedRole, Coordinates: r.ClaimedCoordinates, Nids: r.NIDs,
		AgentVersion: r.AgentVersion, LustreVersion: r.LustreVersion, MayApply: r.MayApply, Protocol: r.Protocol,
	}
}

func reportFromProto(m *pb.Report) *telemetry.Report {
	report := &telemetry.Report{
		OSTs: convertAll(m.GetOsts(), ostReportFromProto), MDTs: convertAll(m.GetMdts(), mdtFromProto),
		Links: convertAll(m.GetLinks(), func(l *pb.LinkRate) telemetry.LinkRate {
			return telemetry.LinkRate{Direction: l.GetDirection(), Arriving: l.GetArrivingBytesPerSecond()}
		}),
		Collectors: convertAll(m.GetCollectors(), func(c *pb.CollectorStatus) telemetry.Collector {
			state := strings.ToLower(strings.TrimPrefix(c.GetState().String(), collectorPrefix))
			return telemetry.Collector{Name: c.GetName(), State: state, Detail: c.GetDetail()}
		}),
	}
	if port := m.GetPort(); port != nil {
		report.Sent, report.Received = &port.SentBytesPerSecond, &port.ReceivedBytesPerSecond
	}
	if router := m.GetRouter(); router != nil {
		report.Forwarded = router.ForwardedBytesPerSecond
	}
	if inventory := m.GetInventory(); inventory != nil {
		report.Inventory = &telemetry.Inventory{Filesystems: inventory.GetFilesystems(), NIDs: inventory.GetNids()}
	}
	for _, list := range m.GetPools() {
		if report.Pools == nil { // Few reports list any.
			report.Pools = map[string]map[string][]int{}
		}
		report.Pools[list.GetFilesystem()] = map[string][]int{}
		for _, pool := range list.GetPools() {
			report.Pools[list.GetFilesystem()][pool.GetName()] = convertAll(pool.GetOsts(), toInt)
		}
	}
	return report
}

func ostReportFromProto(m *pb.OstReport) telemetry.OSTReport {
	var medium osthealth.Medium
	if m.GetFlash() {
		medium = osthealth.Flash
	} else if m.Flash != nil {
		medium = osthealth.Disk
	}
	return telemetry.OSTReport{
		Filesystem: m.GetFilesystem(), Index: int(m.GetIndex()), Source: ostSources[m.GetWitness()], Status: ostStatuses[m.GetState()],
		Capacity: m.CapacityBytes, Free: m.AvailableBytes, ServerNID: m.GetServerNid(), SyncJournal: m.SyncJournal,
		Read: m.ReadBytesPerSecond, Write: m.WrittenBytesPerSecond, Streams: int(m.GetStreams()),
		Medium: medium, Degraded: ostFlags[m.GetDegraded()], NoCreate: ostFlags[m.GetNoCreate()],
		Timings: convertAll(m.GetTimings(), func(t *pb.OstTiming) osthealth.Timing {
			return osthealth.Timing{
				Work: ostWorks[t.GetWork()], Requests: t.GetRequests(), Bytes: t.GetBytes(), Seconds: t.GetSeconds(), Depth: t.GetDepth(), Interval: t.GetIntervalSeconds(),
			}
		}),
		Jobs: convertAll(m.GetJobs(), func(j *pb.JobRate) telemetry.JobRate {
			return telemetry.JobRate{
				ID: j.GetJobId(), Read: j.GetReadBytesPerSecond(), Write: j.GetWrittenBytesPerSecond(), Bytes: j.GetBytes(), Nodes: int(j.GetNodes()),
				Requests: j.GetRequests(), UID: j.Uid,
			}
		}),
	}
}

func mdtFromProto(m *pb.MdtReport) telemetry.MDT {
	return telemetry.MDT{
		Filesystem: m.GetFilesystem(), Index: int(m.GetIndex()), Operations: m.GetOperationsPerSecond(),
		Jobs: convertAll(m.GetJobs(), func(j *pb.JobOperations) telemetry.JobOperations {
			return telemetry.JobOperations{
				ID: j.GetJobId(), UID: j.Uid, Rate: j.GetOperationsPerSecond(), Count: float64(j.GetOperations()), Seconds: j.GetSeconds(),
			}
		}),
	}
}
