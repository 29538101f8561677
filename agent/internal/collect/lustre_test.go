package collect

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	lnetFolder = "sys/kernel/debug/lnet/"
	nisHeader  = "nid status alive refs peer rtr max tx min\n0@lo up 0 2 0 0 0 0 0\n"
)

func TestRouter(t *testing.T) {
	for _, folder := range lnetFolders {
		onNode(t, "router", func(n *fakeNode) {
			n.expect(``)
			n.expectState("router", "absent", "LNet is not loaded")
			n.write(folder, "nis", nisHeader+"7@gni up 1 1 8 0 256 250 2", "routes", "Routing enabled",
				"stats", "0 0 0 0 0 4294967290 0 0 0 1000 0", "buffers", "pages count credits min\n0 8 8 8\n256 4 -2 -3")
			n.expect(`router {interfaces {nid: "7@gni" up: true credits: 250} forwarding: true buffer_credits: -2}`)
			n.write(folder, "nis", nisHeader+"7@gni down 1 1 8 0 256 250 2", "routes", "Routing disabled", "stats", "0 0 0 0 0 4 10 0 0 6000 0")
			n.expect(`router {interfaces {nid: "7@gni" credits: 250} forwarding: false buffer_credits: -2
				forwarded_bytes_per_second: 1000 dropped_messages_per_second: 2}`)
			n.forbid(folder)
			n.expect(``)
			n.expectState("router", "forbidden", folder)
		})
	}
}

func TestARouterThatIsStartingOrStoppingDoesNotForward(t *testing.T) {
	for _, state := range []string{"starting", "stopping"} {
		onNode(t, "router", func(n *fakeNode) {
			n.write(lnetFolder, "nis", nisHeader, "routes", "Routing "+state, "stats", "0 0 0 0 0 0 0 0 0 0 0")
			n.expect(`router {forwarding: false}`)
			n.expectState("router", "ok", "")
		})
	}
}

func TestARoutersInterfaceIsDownWithItsLink(t *testing.T) {
	onNode(t, "router", func(n *fakeNode) {
		n.write(lnetFolder, "nis", nisHeader+"10.8.0.1@tcp up 1 1 8 0 256 250 2\n7@gni up 1 1 8 0 256 250 2", "routes", "Routing enabled", "stats", "0 0 0 0 0 0 0 0 0 0 0")
		n.tool = func(context.Context, string, ...string) (lustre.Output, error) {
			return lustre.Output{Stdout: []byte("net:\n- net type: tcp\n  local NI(s):\n  - nid: 10.8.0.1@tcp\n    interfaces:\n      0: eth0:1\n" +
				"- net type: gni\n  local NI(s):\n  - nid: 7@gni\n")}, nil
		}
		check := func(state, carrier string, want bool) {
			n.write(ethernet, "operstate", state, "carrier", carrier)
			if got := n.sample().GetRouter().GetInterfaces(); len(got) != 2 || got[0].Up != want || !got[1].Up {
				t.Errorf("with eth0 %s and its carrier %q, the interfaces are %v", state, carrier, got)
			}
		}
		check("down", "", false)
		check("up", "1", true)
		check("lowerlayerdown", "", false)
		check("unknown", "0", false)
		check("unknown", "1", true)
		if len(n.runs) != 1 {
			t.Errorf("within a minute the agent ran %q", n.runs)
		}

		n.tool = func(ctx context.Context, _ string, _ ...string) (lustre.Output, error) {
			<-ctx.Done()
			return lustre.Output{}, ctx.Err()
		}
		time.Sleep(devicesPause)
		check("down", "0", false) // a tool that hangs neither silences the router nor loses what it said before
		check("up", "1", true)
		n.expectState("lnetdevices", "timed out", "")
	})
}

func TestAJobsEntriesAreAddedBeforeTheBusiestAreChosen(t *testing.T) {
	for format, id := range map[string]string{"%e.%u": "7100:1500:n%d", "%u.%H.%j": "1500.n%d.7100"} {
		onNode(t, "server", func(n *fakeNode) {
			n.write("sys/fs/lustre/", "jobid_name", format)
			n.write(ostSys, "stats", statsText(0, 0, 0), "job_stats", "job_stats:"+jobText(fmt.Sprintf(id, 9999), 1<<30))
			n.sample()
			text := "job_stats:" // the entry of node 9999 has expired
			for i := range 2 * maxJobs {
				text += jobText(fmt.Sprintf(id, i), 5) + jobText(fmt.Sprint(71000+i), 50)
			}
			n.write(ostSys, "job_stats", text)
			if got := n.sample().Osts[0].Jobs[0]; got.JobId != "7100" || got.WrittenBytesPerSecond != 2*maxJobs || got.Bytes != 10*maxJobs ||
				got.GetUid() != 1500 || got.Nodes != 2*maxJobs {
				t.Errorf("with jobid_name=%s the busiest job is %v", format, got)
			}
		})
	}
}

func statsText(read, written, microseconds int) string {
	return fmt.Sprintf("snapshot_time 1.5 secs.nsecs\nread_bytes 1 samples [bytes] 1 1 %d\nwrite_bytes 1 samples [bytes] 1 1 %d\nwrite 1 samples [usecs] 1 1 %d 1",
		read, written, microseconds)
}

func jobText(id string, written int) string {
	return fmt.Sprintf("\n- job_id: %s\n  write_bytes: { samples: 1, unit: bytes, min: 1, max: 1, sum: %d }", id, written)
}

const (
	ostSys   = "sys/fs/lustre/obdfilter/work-OST000a/"
	ostProc  = "proc/fs/lustre/obdfilter/work-OST000a/"
	ostDebug = "sys/kernel/debug/lustre/obdfilter/work-OST000a/"
	ostTen   = `osts {filesystem: "work" index: 10 witness: OST_WITNESS_SERVER `
)

func TestServerLoad(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		const active = ostTen + `state: OST_STATE_ACTIVE sync_journal: true capacity_bytes: 4096 available_bytes: 1024 `
		n.write(ostSys, "degraded", "0", "sync_journal", "1")
		n.write("sys/fs/lustre/osd-zfs/work-OST000a/", "kbytestotal", "4", "kbytesavail", "1")
		n.write(ostDebug, "stats", statsText(0, 1000, 0))
		n.write(ostProc, "job_stats", "job_stats:"+jobText("7", 900)+jobText("idle", 50)+jobText("cleared", 50))
		n.expect(active + `}`)
		n.write(ostDebug, "stats", statsText(0, 1000+5<<20, 50_000))
		n.write(ostProc, "job_stats", "job_stats:"+jobText("7", 1400)+jobText("idle", 50)+jobText("cleared", 5)+jobText("new", 1000))
		n.expect(active + `read_bytes_per_second: 0 written_bytes_per_second: 1048576
			jobs {job_id: "new" written_bytes_per_second: 200 bytes: 1000 requests: 1} jobs {job_id: "7" written_bytes_per_second: 100 bytes: 500}}`)
		n.write(ostDebug, "stats", statsText(5, 5, 5))
		n.expect(active + `}`)

		n.remove("job_stats")
		n.expect(active + `read_bytes_per_second: 0 written_bytes_per_second: 0}`)
		n.expectState("obdfilter", "ok", "no job_stats")
		// What jobs did while the file could not be read is not a burst of the next five seconds.
		n.write(ostProc, "job_stats", "job_stats:"+jobText("7", 1<<40))
		n.forbid("sys/kernel/debug")
		n.expect(active + `}`)
		n.expectState("obdfilter", "forbidden", "stats")
	})
}

func TestServerCountsTheClientsThatMoveData(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		streams := func(written ...int) string {
			total := 0
			for i, count := range written {
				n.write(ostDebug, fmt.Sprintf("exports/%d@gni/stats", i), statsText(0, count, 0))
				total += count
			}
			n.write(ostDebug, "stats", statsText(0, total, 0), "exports/clear", "")
			if view := n.sample().Osts[0]; view.Streams != nil {
				return fmt.Sprint(view.GetStreams())
			}
			return "unknown"
		}
		got := []string{streams(5, 5), streams(9, 5, 1), streams(9, 5, 1), streams(9, 6, 1)}
		n.write(ostSys, "num_exports", fmt.Sprint(maxExports+1))
		if got, want := append(got, streams(10, 7, 2)), []string{"unknown", "2", "0", "1", "unknown"}; !slices.Equal(got, want) {
			t.Errorf("the streams are %q, want %q", got, want)
		}
	})
}

func TestServerStates(t *testing.T) {
	for _, tt := range []struct{ file, text, want string }{
		{"degraded", "1", "DEGRADED"},
		{"no_create", "1", "CLOSED"},
		{"no_precreate", "1", "CLOSED"},
		{"readonly", "1", "READ_ONLY"},
		{"recovery_status", "status: RECOVERING\nrecovery_start: 0", "INACTIVE"},
		{"recovery_status", "status: WAITING_FOR_CLIENTS", "INACTIVE"},
		{"recovery_status", "status: WAITING\nnon-ready MDTs: 0001", "INACTIVE"},
		{"recovery_status", "status: INACTIVE", "ACTIVE"},
		{"recovery_status", "status: COMPLETE", "ACTIVE"},
		{"degraded", "maybe", "UNSPECIFIED"},
	} {
		onNode(t, "server", func(n *fakeNode) {
			n.write(ostSys, "stats", statsText(0, 0, 0), tt.file, tt.text)
			n.expect(ostTen + "state: OST_STATE_" + tt.want + "}")
		})
	}
}

func TestServerLosesAnOST(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		n.write(ostSys, "stats", statsText(0, 0, 0))
		n.sample()
		n.remove("obdfilter")
		n.expect(ostTen + `state: OST_STATE_INACTIVE}`)
		n.write(ostSys, "stats", statsText(1<<30, 0, 0))
		n.expect(ostTen + `state: OST_STATE_ACTIVE}`)
		n.remove("obdfilter")
		time.Sleep(reportLostFor)
		n.expect(``)
	})
}

func TestServerListsOnlyTheBusiestJobs(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		text := "job_stats:"
		n.write(ostSys, "stats", statsText(0, 0, 0), "job_stats", text)
		n.sample()
		for i := range 1000 {
			text += jobText(fmt.Sprint("dd\xff.", i), 1+i)
		}
		n.write(ostSys, "job_stats", text)
		if jobs := n.sample().Osts[0].Jobs; len(jobs) != maxJobs || jobs[0].JobId != "dd?.999" {
			t.Errorf("got %d jobs from %v on, want %d from dd?.999 on", len(jobs), jobs[0], maxJobs)
		}
	})
}

func TestMetadataServer(t *testing.T) {
	for _, tt := range []struct{ file, text, want string }{
		{"active", "1", "ACTIVE"},
		{"active", "0", "INACTIVE"},
		{"max_create_count", "0", "CLOSED"},
		{"prealloc_status", "-19", "INACTIVE"},
		{"prealloc_status", "-28", "FULL"},
		{"prealloc_status", "-30", "READ_ONLY"},
		{"prealloc_status", "-11", "ACTIVE"}, // the other MDT knows
	} {
		for _, mdt := range []string{"0", "1"} {
			onNode(t, "server", func(n *fakeNode) {
				for _, device := range []string{"OST0010-osc-MDT0000/", "OST0010-osc-MDT0001/", "MDT0001-osp-MDT0000/"} {
					n.write("sys/fs/lustre/osp/work-"+device, "active", "1", "max_create_count", "20000", "prealloc_status", "0")
				}
				n.write("sys/fs/lustre/osp/work-OST0010-osc-MDT000"+mdt+"/", tt.file, tt.text)
				n.expect(`osts {filesystem: "work" index: 16 witness: OST_WITNESS_METADATA state: OST_STATE_` + tt.want + "}")
			})
		}
	}
}

func TestLustreMountedLaterIsPickedUp(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		n.sample()
		n.expectState("inventory", "absent", "LNet")
		n.write("", "proc/mounts", workMount, "sys/fs/lustre/version", "2.12.9", lnetFolder+"nis", nisHeader+"7@gni up -1 1 8 0 256 250 2")
		var found *pb.NodeInventory
		for range inventoryRounds {
			found = n.sample().Inventory
		}
		if !slices.Equal(found.GetFilesystems(), []string{"work"}) || !slices.Equal(found.GetNids(), []string{"7@gni"}) || found.GetLustreVersion() != "2.12.9" {
			t.Errorf("the inventory is %v", found)
		}
		if len(n.runs) > 0 {
			t.Errorf("a compute node without duties ran %q", n.runs)
		}
	})
}

func TestAHungCollectorBlocksNoOther(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		n.write(ostSys, "stats", statsText(0, 0, 0))
		n.write(geminiFile, "", "traffic:X+ 0 B")
		wake, waiting := make(chan struct{}), make(chan struct{}, 10)
		n.before = func(path string) error {
			if path == ostSys+"stats" {
				waiting <- struct{}{}
				<-wake
			}
			return nil
		}
		n.expect(``)
		for range 4 {
			n.expect(`links {direction: "x+"}`)
		}
		n.expectState("obdfilter", "timed out", "no answer")
		if len(waiting) != 1 {
			t.Errorf("%d reads hang, want 1", len(waiting))
		}
		close(wake)
		late := &pb.Report{}
		if n.Add(<-n.Late(), late); len(late.Osts) != 1 {
			t.Errorf("the late report is %v, want the OST", late)
		}
		n.expectState("obdfilter", "ok", "")
	})
}
