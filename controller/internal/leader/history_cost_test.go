package leader

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/history"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	costServers, costOSTsEach, costJobs = 288, 7, 5000
	costInterval                        = 5 * time.Second
)

// costRig is the leader's way from the bytes of servers' reports to the history's stored values, on a clock of its own.
type costRig struct {
	*historyDriver
	tracker *telemetry.Tracker
	now     time.Time
	reports [][]byte // by server; the last is the MDS's
}

// load makes the reports, in which every OST lists so many jobs. With 128, which is the most, every tenth is busy.
func (r *costRig) load(firstJob, perOST int) {
	jobs := min(perOST, 1) * costJobs
	random := rand.New(rand.NewPCG(1, uint64(firstJob)))
	who := func(job int) (string, *uint32) {
		return strconv.Itoa(1_000_000 + firstJob + job), new(uint32((firstJob + job) % 700))
	}
	r.reports = nil
	for server := range costServers {
		report := &pb.Report{}
		for index := server * costOSTsEach; index < (server+1)*costOSTsEach; index++ {
			ost := &pb.OstReport{
				Filesystem: "scratch", Index: uint32(index), Witness: pb.OstWitness_OST_WITNESS_SERVER, State: pb.OstState_OST_STATE_ACTIVE,
				WrittenBytesPerSecond: new(1e6),
			}
			for i := range perOST {
				id, uid := who((index*31 + i*39) % jobs)
				rate := 4e6 * random.Float64()
				if index%10 == 0 {
					rate *= 3.5
				}
				*ost.WrittenBytesPerSecond += rate
				ost.Jobs = append(ost.Jobs, &pb.JobRate{JobId: id, Uid: uid, WrittenBytesPerSecond: rate, Bytes: uint64(5 * rate), Requests: 10})
			}
			report.Osts = append(report.Osts, ost)
		}
		r.reports = append(r.reports, must(proto.Marshal(report)))
	}
	mdts := []*pb.MdtReport{{Filesystem: "scratch"}, {Filesystem: "scratch", Index: 1}}
	for job := range jobs {
		id, uid := who(job)
		mdts[job%2].Jobs = append(mdts[job%2].Jobs, &pb.JobOperations{JobId: id, Uid: uid, OperationsPerSecond: 4, Operations: 20, Seconds: 0.01})
	}
	r.reports = append(r.reports, must(proto.Marshal(&pb.Report{Mdts: mdts})))
}

// step lets time pass, takes the reports of some servers, and makes a snapshot.
func (r *costRig) step(span time.Duration, from, to int) {
	r.now = r.now.Add(span)
	for server := from; server < to; server++ {
		report := &pb.Report{}
		must(0, proto.Unmarshal(r.reports[server], report))
		must(0, r.tracker.Report(r.now, fmt.Sprint("server", server), reportFromProto(report)))
	}
	r.telemetry.latest.Store(r.tracker.Snapshot(r.now, func(*site.State) {}))
	r.count(r.telemetry.snapshot())
}

func (r *costRig) sample() {
	r.tracker.Tick(r.now)
	r.add(&history.Sample{Snapshot: r.telemetry.snapshot(), Counts: r.counts}, false)
	r.counts = nil
}

// run returns the cores that a time takes in which the servers' reports are spread over their interval.
func (r *costRig) run(span time.Duration) float64 {
	const slots = int(costInterval / ledger.TickEvery)
	start := cpuTime()
	for i := range int(span / ledger.TickEvery) {
		r.step(ledger.TickEvery, len(r.reports)*(i%slots)/slots, len(r.reports)*(i%slots+1)/slots)
		if i%int(history.Step/ledger.TickEvery) == 0 {
			r.sample()
		}
	}
	return (cpuTime() - start).Seconds() / span.Seconds()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveMebibytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkHistory measures what 5,000 jobs on 2,016 OSTs add to a leader that remembers a day of them.
// Times are CPU time, with the garbage collector's.
func BenchmarkHistory(b *testing.B) {
	var servers strings.Builder
	for s := range costServers {
		fmt.Fprintf(&servers, "      - {name: server%d, osts: [%d-%d]}\n", s, s*costOSTsEach, (s+1)*costOSTsEach-1)
	}
	fmt.Fprintf(&servers, "      - {name: server%d, osts: [%d]}\n", costServers, costServers*costOSTsEach) // It stands for the MDS.
	machine := sitetest.Parse(b, "version: 1\nname: large\nfabric: {injection: 12GB/s, flat: true}\nnodes: nodes.csv\nfilesystems:\n"+
		"  - name: scratch\n    ost_bandwidth: 1GB/s\n    server_bandwidth: 8GB/s\n    servers:\n"+servers.String(),
		fmt.Sprintf("name,role\nn[1-19200],compute\nserver[0-%d],server\n", costServers), "")
	for b.Loop() {
		r := &costRig{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
		r.historyDriver, r.tracker = &historyDriver{telemetry: &telemetryDriver{}, history: history.New(machine)}, telemetry.New(r.now, machine)
		for _, server := range machine.Servers {
			_, _, err := r.tracker.Register(r.now, telemetry.Registration{Name: server.Name, Protocol: 1})
			must(0, err)
		}
		r.load(0, 0)
		quiet, before := r.run(20*time.Second), liveMebibytes()

		// One sample stands for each frame of a day, in which 1,500 jobs start every ten minutes.
		// A frame that is kept is no larger for more than a few jobs on each OST.
		first := 0
		for _, tier := range []struct{ grain, span time.Duration }{{10 * time.Minute, 23 * time.Hour}, {time.Minute, 55 * time.Minute}, {10 * time.Second, 5 * time.Minute}} {
			for range tier.span / tier.grain {
				first += int(1500 * tier.grain / (10 * time.Minute))
				r.load(first, 5)
				r.step(tier.grain, 0, len(r.reports))
				r.sample()
			}
		}
		r.load(first, 128)
		r.step(history.Step, 0, len(r.reports))
		b.ReportMetric(r.run(time.Minute)-quiet, "cores-added")
		r.reports = nil
		b.ReportMetric(liveMebibytes()-before, "live-MiB-added")
		for _, by := range []string{"job", "server"} {
			start := cpuTime()
			for range 10 {
				must(proto.Marshal(must(r.GetTop(b.Context(), &pb.GetTopRequest{By: by}))))
			}
			b.ReportMetric((cpuTime()-start).Seconds()*100, "ms/top-by-"+by)
		}
	}
}
