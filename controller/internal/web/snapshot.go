package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// The page lists this many of each.
const (
	maxRunning  = 500
	maxFinished = 20
	maxEvents   = 30
)

// levels holds percentages, a byte each, which keeps a large machine's snapshot small.
type levels []byte

// unknown is the level of what nobody has measured.
const unknown = 255

func newLevels(count int) levels { return slices.Repeat(levels{unknown}, count) }

// raise keeps the highest share that it is given, rounded up so that no traffic looks like none.
func (l levels) raise(i int, share float64) {
	if level := byte(min(math.Ceil(100*share-1e-6), 100)); l[i] == unknown || level > l[i] {
		l[i] = level
	}
}

type snapshot struct {
	Version    string        `json:"version"`
	Generation int64         `json:"generation"`
	Ready      bool          `json:"ready"`
	Leader     string        `json:"leader"`
	Machine    *machineState `json:"machine"`
}

type machineState struct {
	Site      string `json:"site"`
	Agents    uint32 `json:"agents"`
	Connected uint32 `json:"connected"`
	// Traffic is the sum over the OSTs that are measured, or nil if none is.
	Traffic *float64 `json:"traffic"`
	// Places holds the busiest link out of each place.
	Places       levels           `json:"places"`
	RouterLoads  levels           `json:"routerLoads"`
	RouterStates []string         `json:"routerStates"`
	OSTLoads     levels           `json:"ostLoads"`
	OSTFill      levels           `json:"ostFill"`
	OSTStates    []site.OSTStatus `json:"ostStates"`
	Busiest      []string         `json:"busiest"`
	Findings     []string         `json:"findings"`
	FindingCount int              `json:"findingCount"`
	Running      int              `json:"running"`
	Jobs         []jobRow         `json:"jobs"`
	Rollout      rollout          `json:"rollout"`
	Events       []event          `json:"events"`
}

type jobRow struct {
	ID         string   `json:"id"`
	Version    uint64   `json:"version"`
	Running    bool     `json:"running"`
	Nodes      int      `json:"nodes"`
	Abstained  bool     `json:"abstained"`
	Steered    bool     `json:"steered"`
	Gain       job.Gain `json:"gain"`
	Predicted  float64  `json:"predicted"`
	Default    float64  `json:"default"`
	Measured   *float64 `json:"measured"`
	Bottleneck string   `json:"bottleneck"`
}

type rollout struct {
	Plan    uint64    `json:"plan"`
	Frozen  bool      `json:"frozen"`
	Settled bool      `json:"settled"`
	Lag     float64   `json:"lag"`
	Clients [4]uint32 `json:"clients"` // applying, sent, accepted, applied
	Servers [4]uint32 `json:"servers"`
}

type event struct {
	Time int64  `json:"time"` // Unix milliseconds
	Text string `json:"text"`
}

func newMachineState(m *Machine) *machineState {
	status, routes := m.Status(), m.Routing()
	out := &machineState{Site: m.Site.Name, Busiest: []string{}, Findings: []string{}, RouterStates: []string{}, Jobs: []jobRow{}, Events: []event{}}
	out.addLoads(m.Measured())
	out.addRoutes(routes)
	out.addStatus(status)
	out.addJobs(m.Jobs())
	slices.SortStableFunc(out.Events, func(a, b event) int { return cmp.Compare(b.Time, a.Time) })
	out.Events = out.Events[:min(len(out.Events), maxEvents)]
	return out
}

func (out *machineState) addLoads(state *site.State, fresh func(site.Resource) bool) {
	s := state.Site
	out.Places, out.RouterLoads = newLevels(s.Fabric.Places()), newLevels(len(s.Routers))
	out.OSTLoads, out.OSTFill = newLevels(len(s.OSTs)), newLevels(len(s.OSTs))
	traffic := 0.0
	for r, load := range state.Load {
		if !fresh(site.Resource(r)) || s.Bandwidth(site.Resource(r)) == 0 {
			continue
		}
		share := load / s.Bandwidth(site.Resource(r))
		switch kind, id := s.Identify(site.Resource(r)); kind {
		case site.KindLink:
			from, _ := s.Fabric.Ends(fabric.Link(id))
			out.Places.raise(int(from), share)
		case site.KindRouter:
			out.RouterLoads.raise(id, share)
		case site.KindOST:
			out.OSTLoads.raise(id, share)
			traffic, out.Traffic = traffic+load, &traffic
		}
	}
	for id, ost := range state.OSTs {
		if out.OSTStates = append(out.OSTStates, ost.Status); ost.Capacity > 0 && ost.Free >= 0 {
			out.OSTFill.raise(id, max(1-float64(ost.Free)/float64(ost.Capacity), 0))
		}
	}
}

func (out *machineState) addRoutes(routes Routes) {
	if routes.Routers.GetMassSilence() {
		out.find("So many routers are silent that none is judged by its silence")
	}
	for _, router := range routes.Routers.GetRouters() {
		out.RouterStates = append(out.RouterStates, router.GetState())
	}
	r := routes.Rollout
	stages := func(c *pb.RolloutCounts) [4]uint32 {
		return [4]uint32{c.GetApplying(), c.GetSent(), c.GetAccepted(), c.GetApplied()}
	}
	out.Rollout = rollout{r.GetPlan(), r.GetFrozen(), r.GetSettled(), r.GetLagSeconds(), stages(r.GetClients()), stages(r.GetServers())}
	if r.GetFrozen() {
		out.find("Routes are frozen, so no dead router is left")
	}
	if len(r.GetProblems()) > 0 {
		out.find("Some nodes cannot apply their routes; see `ostler routes status`")
	}
	for _, change := range routes.Changes {
		text := change.GetWhat()
		if !change.GetAutomatic() {
			// What a person's entry says after its first word may be their own words, or a path of theirs.
			verb, _, _ := strings.Cut(text, " ")
			text = "an administrator made a change: " + strings.TrimRight(verb, ":,")
		}
		out.Events = append(out.Events, event{change.GetTime().AsTime().UnixMilli(), text})
	}
}

func (out *machineState) find(text string) {
	out.Findings, out.FindingCount = append(out.Findings, text), out.FindingCount+1
}

func (out *machineState) addStatus(status *pb.GetStatusResponse) {
	for _, count := range status.GetAgents() {
		out.Agents, out.Connected = out.Agents+count.GetRegistered(), out.Connected+count.GetConnected()
		if away := count.GetRegistered() - count.GetConnected(); away > 0 && count.GetRole() != string(site.RoleCompute) {
			out.find(fmt.Sprintf("%d of %d %s agents are away", away, count.GetRegistered(), count.GetRole()))
		}
	}
	for _, busy := range status.GetBusiest() {
		out.Busiest = append(out.Busiest, fmt.Sprintf("%s, %.0f%%", busy.GetResource(), 100*busy.GetUtilization()))
	}
	for _, finding := range status.GetFindings() {
		detail := finding.GetDetail()
		if finding.GetKind() == "router-not-up" {
			detail, _, _ = strings.Cut(detail, ":") // the reason for a drain is somebody's note
		}
		out.Findings = append(out.Findings, finding.GetSubject()+": "+detail)
	}
	out.FindingCount += int(status.GetFindingCount())
}

// addJobs lists the running jobs, largest first, and then the last to finish.
func (out *machineState) addJobs(all []ledger.Status) {
	// Running jobs have no end, and so come first.
	slices.SortStableFunc(all, func(a, b ledger.Status) int {
		if a.State == ledger.Running || b.State == ledger.Running {
			return cmp.Or(a.Ended.Compare(b.Ended), cmp.Compare(b.Nodes, a.Nodes))
		}
		return b.Ended.Compare(a.Ended)
	})
	for out.Running < len(all) && all[out.Running].State == ledger.Running {
		out.Running++
	}
	for _, j := range slices.Concat(all[:min(out.Running, maxRunning)], all[out.Running:min(len(all), out.Running+maxFinished)]) {
		a := j.Advice
		row := jobRow{
			ID: j.ID, Version: a.Version, Running: j.State == ledger.Running, Nodes: j.Nodes, Abstained: a.Abstain, Steered: j.Steered,
			Gain: a.Gain, Predicted: a.Predicted, Default: a.Default, Bottleneck: a.Bottleneck,
		}
		if j.Rate() > 0 {
			row.Measured = new(j.Rate())
		}
		out.Jobs = append(out.Jobs, row)
		if row.Running {
			out.Events = append(out.Events, event{j.Started.UnixMilli(), "job " + j.ID + " started"})
		} else {
			out.Events = append(out.Events, event{j.Ended.UnixMilli(), "job " + j.ID + " ended"})
		}
	}
}
