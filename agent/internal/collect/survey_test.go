package collect

import (
	"context"
	"io/fs"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre"
)

const (
	workMount = "10.0.0.9@o2ib:/work /work lustre rw 0 0"
	workDF    = `UUID 1K-blocks Used Available Use% Mounted on
work-MDT0000_UUID 9 1 8 11% /work[MDT:0]
work-OST000a_UUID 4 1 3 25% /work[OST:10] f
work-OST0010_UUID 4 2 2 50% /work[OST:16] D
OST0011 : inactive device
`
	client = `osts {filesystem: "work" witness: OST_WITNESS_CLIENT `
)

func (n *fakeNode) mountWork(df string) {
	n.write("proc/", "mounts", workMount)
	n.tool = func(context.Context, string, ...string) (lustre.Output, error) {
		return lustre.Output{Stdout: []byte(df), Exit: 107}, nil
	}
	n.SetSurvey([]string{"work"})
}

func importText(name, state, server string) string {
	return "import:\n  name: " + name + "\n  state: " + state + "\n  current_connection: " + server
}

func TestSurveyReadsStateLettersAndGaps(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.mountWork(workDF)
		n.expect(client + `index: 10 state: OST_STATE_ACTIVE capacity_bytes: 4096 available_bytes: 3072}` +
			client + `index: 16 state: OST_STATE_DEGRADED capacity_bytes: 4096 available_bytes: 2048}` +
			client + `index: 17 state: OST_STATE_INACTIVE}`)
		if want := []string{"lfs df --lazy -v /work"}; !slices.Equal(n.runs, want) {
			t.Errorf("ran %q, want %q", n.runs, want)
		}
		n.expectState("survey", "ok", "")
	})
}

func TestSurveyReadsImportsAndPools(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.mountWork(workDF)
		n.write("sys/kernel/debug/lustre/osc/",
			"work-OST000a-osc-ffff01/import", importText("work-OST000a-osc-ffff01", "IDLE", "10.0.0.2@o2ib"),
			"work-OST0010-osc-ffff01/import", importText("work-OST0010-osc-ffff01", "DISCONN", "10.0.0.1@o2ib"),
			"home-OST0000-osc-ffff02/import", importText("home-OST0000-osc-ffff02", "FULL", "10.0.0.7@o2ib"))
		n.write("sys/fs/lustre/osc/", "work-OST0011-osc-ffff01/ost_conn_uuid", "10.0.0.3@o2ib")
		n.write("proc/fs/lustre/lov/work-clilov-ffff01/pools/", "flash", "work-OST000a_UUID\nwork-OST0011_UUID", "empty", "")
		n.expect(client + `index: 10 state: OST_STATE_ACTIVE capacity_bytes: 4096 available_bytes: 3072 server_nid: "10.0.0.2@o2ib"}` +
			client + `index: 16 state: OST_STATE_INACTIVE capacity_bytes: 4096 available_bytes: 2048}` +
			client + `index: 17 state: OST_STATE_INACTIVE server_nid: "10.0.0.3@o2ib"}
			pools {filesystem: "work" pools {name: "empty"} pools {name: "flash" osts: [10, 17]}}`)
	})
}

func TestSurveyRunsAtMostOnceAMinute(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.mountWork(workDF)
		n.sample()
		n.expect(``)
		for range 10 { // as when one leader follows another
			n.SetSurvey(nil)
			n.SetSurvey([]string{"work", "work"})
			if got := len(n.sample().Osts); got != 3 || len(n.runs) != 1 {
				t.Fatalf("after new orders: %d OSTs from %d runs, want 3 from 1", got, len(n.runs))
			}
		}
		if got := len(n.sample().Osts); got != 3 || len(n.runs) != 2 {
			t.Fatalf("after a minute: %d OSTs from %d runs, want 3 from 2", got, len(n.runs))
		}
		n.SetSurvey(nil)
		time.Sleep(time.Hour)
		if n.expect(``); len(n.runs) != 2 {
			t.Errorf("%d runs after the duty was taken away, want 2", len(n.runs))
		}
	})
}

func TestAClientThatIsCutOffBlamesNoOST(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.mountWork("work-OST0000_UUID : Transport endpoint is not connected\nwork-OST0001_UUID : Input/output error\n")
		n.expect(``)
		n.expectState("survey", "failed", "reaches no OST")
	})
}

func TestSurveyStates(t *testing.T) {
	for state, tool := range map[string]lustre.RunnerFunc{
		"absent": func(context.Context, string, ...string) (lustre.Output, error) {
			return lustre.Output{}, fs.ErrNotExist
		},
		"forbidden": func(context.Context, string, ...string) (lustre.Output, error) {
			return lustre.Output{Stderr: []byte("/work: Permission denied"), Exit: 13}, nil
		},
		"failed": func(context.Context, string, ...string) (lustre.Output, error) {
			return lustre.Output{Stdout: []byte("\xff?")}, nil
		},
		"timed out": func(ctx context.Context, _ string, _ ...string) (lustre.Output, error) {
			<-ctx.Done()
			return lustre.Output{}, lustre.ErrTimedOut
		},
	} {
		onNode(t, "compute", func(n *fakeNode) {
			n.mountWork("")
			n.tool, n.Patient = tool, true
			n.expect(``)
			n.expectState("survey", state, "")
		})
	}
}
