package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// saveAdvice is a script's line that keeps the controller's own word, for the test to compare with.
const saveAdvice = "ostler watch --count 1 >advice.json"

// exportNone does to a script's steps what sbatch --export=NONE does, which in Slurm 25.05 needs a user with a login shell.
const exportNone = "export SLURM_EXPORT_ENV=NONE\n"

// writeOwnFile is an application that knows nothing of ostler.
const writeOwnFile = `sh -Cc 'echo $SLURMD_NODENAME >out/data.$SLURM_PROCID'`

func (j slurmJob) advice() job.Advice {
	j.t.Helper()
	var advice job.Advice
	mustDo(j.t, json.Unmarshal([]byte(j.read("advice.json")), &advice))
	return advice
}

// osts returns the OSTs on which a file starts, as OSTLER_ADVICE_OSTS writes them.
func (j slurmJob) osts(name string) string {
	j.t.Helper()
	data, err := j.lustre.GetStripe(filepath.Join(j.cwd, name))
	mustDo(j.t, err)
	got, err := layout.Decode(data)
	mustDo(j.t, err)
	return commas(got[0].OSTs)
}

func commas(numbers []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",")
}

// wantAdvised takes lines of a rank and its advised OSTs, and checks each rank's file.
func (j slurmJob) wantAdvised(lines string, ranks int, name func(rank int) string) {
	j.t.Helper()
	if count := strings.Count(lines, "\n"); count != ranks {
		j.t.Errorf("%d ranks ran, want %d", count, ranks)
	}
	for line := range strings.Lines(lines) {
		var rank int
		var want string
		if _, err := fmt.Sscan(line, &rank, &want); err != nil {
			j.t.Fatalf("a rank had no advice: %q", line)
		}
		if got := j.osts(name(rank)); got != want {
			j.t.Errorf("%s is on the OSTs %s, want %s", name(rank), got, want)
		}
	}
}

// advised returns a command that adds its rank and advised OSTs to a file, and then runs the rest of its line.
func advised(file string) string {
	return `sh -c 'echo $SLURM_PROCID $OSTLER_ADVICE_OSTS >>` + file + `; exec "$@"' sh `
}

func named(format string) func(int) string {
	return func(rank int) string { return strings.ReplaceAll(format, "RANK", strconv.Itoa(rank)) }
}

// wantRanks checks that each rank ran on its advised node, and wrote a file that had its advised layout.
func (j slurmJob) wantRanks(advice job.Advice, count int) {
	j.t.Helper()
	for _, file := range advice.Files {
		name := fmt.Sprint("out/data.", file.Rank)
		if node := strings.TrimSpace(j.read(name)); node != file.Node {
			j.t.Errorf("rank %d ran on %s, want %s", file.Rank, node, file.Node)
		}
		if got := j.osts(name); got != commas(file.OSTs) {
			j.t.Errorf("%s is on the OSTs %s, want %v", name, got, file.OSTs)
		}
	}
	entries, _ := os.ReadDir(j.cwd + "/out")
	if leftovers, _ := filepath.Glob(j.cwd + "/.ostler*"); len(advice.Files) != count || len(entries) != count || len(leftovers) > 0 {
		j.t.Errorf("%d files were advised, and there are %v and %v; want %d files", len(advice.Files), entries, leftovers, count)
	}
}

func TestSlurm(t *testing.T) {
	testenv.Tool(t, "cc")
	controller := startController(t, "--site", example(t, "small/site.yaml"))
	jobs := pb.NewJobServiceClient(dial(t, controller.Address))
	s := startSlurm(t, controller.Address)
	wantReleased := func(t *testing.T, id string) (status *pb.JobStatus) {
		t.Helper()
		testenv.Eventually(t, "job "+id+" is released", func() bool {
			response, _ := jobs.GetJob(t.Context(), &pb.GetJobRequest{JobId: id})
			status = response.GetJob()
			return status.GetState() == pb.JobState_JOB_STATE_RELEASED
		})
		return status
	}
	const request = "files=out/data.{rank} size=1GiB stripe-count=2 min-gain=0"

	t.Run("an unchanged job opts in with its comment", func(t *testing.T) {
		j := s.submit(t, "srun "+writeOwnFile+"\n"+saveAdvice+"\nostler jobs $SLURM_JOB_ID >shown", "sbatch", "-N3", "-n5", "--comment=ostler: "+request)
		if log := j.wait(); log != "finished\n" || !strings.Contains(j.read("shown"), "5 of 5 as planned") {
			t.Errorf("want nothing of ostler's in the log, and the count in ostler jobs: %s", j.read("shown"))
		}
		j.wantRanks(j.advice(), 5)
		if status := wantReleased(t, j.number+":r0"); status.FilesAsPlanned != 5 || status.GetOwnerUid() != slurmUser {
			t.Errorf("the controller has %v, want 5 files of user %d as planned", status, slurmUser)
		}
	})
	t.Run("a job opts in with a variable, and deals its ranks in turn", func(t *testing.T) {
		j := s.submit(t, "srun -m cyclic "+writeOwnFile+"\n"+saveAdvice, "OSTLER_IO="+request, "sbatch", "-N2", "--ntasks-per-node=2")
		j.wait()
		j.wantRanks(j.advice(), 4)
		wantReleased(t, j.number+":r0")
	})
	t.Run("srun alone opts in, and names no files", func(t *testing.T) {
		j := slurmJob{s, t, "", s.run(t, s.dir, "mktemp", "-d", "-p", s.lustre.Path())}
		output := s.run(t, j.cwd, "srun", "-N2", "--comment=ostler: size=1GiB stripe-count=2 min-gain=0", "sh", "-c", "echo $SLURM_PROCID $OSTLER_ADVICE_OSTS; : >f$SLURM_PROCID")
		j.wantAdvised(output+"\n", 2, named("fRANK"))
	})
	t.Run("a faulty request is shown, but not in a step's output", func(t *testing.T) {
		script := exportNone + `test "$(srun -N1 /bin/echo a 2>&1)" = a; srun -N1 /usr/bin/printenv OSTLER_HOOK_PROBLEM >problem`
		j := s.submit(t, script, "sbatch", "-N2", "--comment=ostler: szie=1GiB")
		j.wait()
		if shown := s.run(t, s.dir, "ostler", "jobs", j.number+":r0"); strings.Count(shown+j.read("problem"), `"szie" is unknown`) != 2 {
			t.Errorf("want the fault in the task's variable, %q, and in ostler jobs:\n%s", j.read("problem"), shown)
		}
	})
	t.Run("the library passes --export=NONE", func(t *testing.T) {
		script := exportNone + "srun /bin/" + advised("hooks") + "/bin/sh -c ': >out/data.$SLURM_PROCID'\n" +
			"ostler run --files 'run.{rank}' --size 1GiB --min-gain 0 -- srun /bin/sh -c ': >run.$SLURM_PROCID'"
		j := s.submit(t, script, "sbatch", "-N2", "--comment=ostler: "+request)
		if log := j.wait(); !strings.Contains(log, "2 of 2 as planned") {
			t.Error("ostler run laid out no files")
		}
		j.wantAdvised(j.read("hooks"), 2, named("out/data.RANK"))
	})
	t.Run("steps at once keep their own advice", func(t *testing.T) {
		step := func(name, options string) string {
			return fmt.Sprintf("OSTLER_IO='files=%[1]s.{rank} size=1GiB min-gain=0' srun --exact %[2]s %[3]s"+
				"sh -c ': >%[1]s.$SLURM_PROCID; until [ -e shown ]; do sleep 0.1; done' &\n", name, options, advised(name))
		}
		script := step("a", "-N2 -n2") + step("b", "-N2 -n4") + "until [ $(cat a b 2>/dev/null | wc -l) = 6 ]; do sleep 0.1; done\nostler jobs $SLURM_JOB_ID >both; mv both shown; wait"
		j := s.submit(t, script, "sbatch", "-N2", "--ntasks-per-node=4")
		if j.wait(); strings.Count(j.read("shown"), "running") != 2 {
			t.Errorf("want two bookings, got:\n%s", j.read("shown"))
		}
		j.wantAdvised(j.read("a"), 2, named("a.RANK"))
		j.wantAdvised(j.read("b"), 4, named("b.RANK"))
		if status := wantReleased(t, j.number+":r0:1"); status.FilesAsPlanned != status.Files {
			t.Errorf("the controller has %v, want all files as planned", status)
		}
	})
	t.Run("a heterogeneous job has one booking", func(t *testing.T) {
		const comment = "--comment=ostler: " + request
		program := advised("ranks") + "sh -c ': >out/data.$SLURM_PROCID'"
		script := "srun " + program + " : " + program + "\nostler jobs | grep -c running >count\n" +
			"ostler run --files 'run.{rank}' --size 1GiB --min-gain 0 -- srun sh -c ': >run.$SLURM_PROCID' : sh -c ': >run.$SLURM_PROCID'"
		j := s.submit(t, script, "sbatch", "-N2", "-n4", comment, ":", "-N1", "-n1", comment)
		if log := j.wait(); j.read("count") != "1\n" || !strings.Contains(log, "5 of 5 as planned") {
			t.Errorf("%s jobs were booked; want one, and all of ostler run's files as planned", j.read("count"))
		}
		j.wantAdvised(j.read("ranks"), 5, named("out/data.RANK"))
		if status := wantReleased(t, j.number+":r0"); status.FilesAsPlanned != 5 || status.GetAdvice().GetVersion() > 3 {
			t.Errorf("the controller has %v, want 5 files as planned by one advice", status)
		}
	})
	t.Run("a job that a step of a restarted job submits is itself", func(t *testing.T) {
		j := s.submit(t, "srun "+writeOwnFile+"\n"+saveAdvice, "SLURM_RESTART_COUNT=2", "SLURM_STEP_ID=7", "SLURM_STEP_NODELIST="+strings.Join(slurmNodes, ","),
			"SLURM_STEP_TASKS_PER_NODE=1(x4)", "SLURM_STEP_NUM_TASKS=4", "sbatch", "-N2", "--comment=ostler: "+request)
		if j.wait(); j.advice().JobID != j.number+":r0" {
			t.Errorf("the job is %s", j.advice().JobID)
		}
		j.wantRanks(j.advice(), 2)
	})
	t.Run("new advice reaches a step that runs", func(t *testing.T) {
		// The rank writes a dump every half second, until one has a layout that avoids the first advice's OST.
		const program = `sh -c 'echo $OSTLER_ADVICE_OSTS >>first; n=0; until [ -e stop ]; do sleep 0.5; [ ! -e go ] || truncate -s 1G dump.$((n += 1)); done'`
		j := s.submit(t, "srun "+program, "sbatch", "-N1", "--comment=ostler: files=dump.{dump} pattern=file-per-process size=1GiB stripe-count=1 min-gain=0")
		var ost int
		testenv.Eventually(t, "the step starts", func() bool {
			text, _ := os.ReadFile(j.cwd + "/first")
			_, err := fmt.Sscan(string(text), &ost)
			return err == nil
		})
		mustDo(t, s.lustre.Refuse(ost, syscall.ENOBUFS))
		mustDo(t, os.WriteFile(j.cwd+"/go", nil, 0o644))
		testenv.Eventually(t, "a dump gets another OST", func() bool {
			dumps, _ := filepath.Glob(j.cwd + "/dump.*")
			return slices.ContainsFunc(dumps, func(path string) bool {
				data, _ := s.lustre.GetStripe(path) // a file that is being created has none yet
				got, err := layout.Decode(data)
				return err == nil && len(got[0].OSTs) == 1 && got[0].OSTs[0] != ost && got[0].OSTs[0] != layouttest.DefaultOST
			})
		})
		mustDo(t, errors.Join(os.WriteFile(j.cwd+"/stop", nil, 0o644), os.RemoveAll(s.lustre.Dir+"/refuse")))
		j.wait()
	})
	t.Run("a job that says nothing gets safe layouts, and its rerun a plan", func(t *testing.T) {
		const everyJob = "OSTLER_EVERY_JOB=partition:batch"
		const script = `srun sh -c 'dd if=/dev/zero of=all bs=1M count=1 seek=$((4096 * SLURM_PROCID + 4095)) conv=notrunc status=none'` + "\nostler jobs >shown"
		run := func(variables ...string) (slurmJob, layout.Layout) {
			j := s.submit(t, script, append(variables, "sbatch", "-N4", "-n8", "--job-name=solver")...)
			j.wait()
			data, _ := s.lustre.GetStripe(j.cwd + "/all") // A file that the library left alone may have no record.
			got, _ := layout.Decode(data)
			return j, got
		}
		first, safe := run(everyJob)
		wantReleased(t, first.number+":r0")
		second, planned := run(everyJob)
		if len(safe) != 4 || len(planned) != 1 || len(planned[0].OSTs) < 2 || !strings.Contains(second.read("shown"), "solver writes 1 file of about 32 GiB, shared by its ranks") {
			t.Errorf("the first run got %v and the second %v, want a progressive layout and then a wide one:\n%s", safe, planned, second.read("shown"))
		}
		if third, left := run(everyJob, "OSTLER_IO=off"); len(left) > 1 || strings.Contains(third.read("shown"), "\n"+third.number+":") {
			t.Errorf("a job that opted out got %v:\n%s", left, third.read("shown"))
		}
	})
	t.Run("real programs get their layouts", func(t *testing.T) { testRealPrograms(t, s) })
	t.Run("a trial times srun on two nodes, and leaves nothing behind", func(t *testing.T) {
		script := "ostler trial --dir out --repeat 2 --files 'f.{rank}' --size 1GiB --stripe-count 2 --min-gain 0 -o json -- " +
			"srun sh -c 'echo data >f.$SLURM_PROCID' >trial.json\nls -A out >left"
		j := s.submit(t, script, "sbatch", "-N2", "--ntasks-per-node=2", "--comment=ostler: on")
		j.wait()
		result := j.read("trial.json")
		if strings.Count(result, "4 of 4 as planned") != 2 || strings.Contains(result, `"problem"`) || j.read("left") != "" {
			t.Errorf("want two advised rounds of four files and no problem; the trial left %q and gave:\n%s", j.read("left"), result)
		}
	})
	t.Run("chosen writers run on the chosen nodes", func(t *testing.T) {
		// Someone else fills the ports of the first nodes, so that the choice is not Slurm's own.
		busy, err := jobs.Advise(t.Context(), &pb.AdviseRequest{JobId: "busy", Spec: &pb.JobSpec{Nodes: "nid[000-001]", RanksPerNode: 8, BytesPerRank: 1 << 40}})
		mustDo(t, err)
		_, err = busy.Recv()
		mustDo(t, err)
		script := fmt.Sprintf("cat >inner <<'END'\nsrun %s\n%s\nEND\nostler run --files 'out/data.{rank}' --size 1GiB --writers 2 --ranks-per-node 2 --min-gain 0 -- sh -e inner", writeOwnFile, saveAdvice)
		j := s.submit(t, script, "sbatch", "-N4", "--ntasks-per-node=2")
		j.wait()
		advice := j.advice()
		if writers, _ := hostlist.Expand(advice.Writers); len(writers) != 2 || slices.Equal(writers, slurmNodes[:2]) {
			t.Errorf("the writers are %s, want two that are not simply the first", advice.Writers)
		}
		j.wantRanks(advice, 4)
		wantReleased(t, advice.JobID)
	})
	t.Run("a choice of writers leaves srun its options and its count of tasks", func(t *testing.T) {
		const run = "ostler run --writers 2 --min-gain 0 -- "
		script := run + "srun printenv SLURMD_NODENAME >plain\n" + run + "srun -N2 -n4 printenv SLURMD_NODENAME >counted\n" +
			run + "sh -ec 'srun -N2 --ntasks-per-gpu=1 printenv SLURMD_NODENAME >gpus; srun -N3 true; uniq $OSTLER_ADVICE_HOSTFILE >chosen'"
		j := s.submit(t, script, "sbatch", "-N3", "--exclusive", "--gres=gpu:2")
		j.wait()
		for name, want := range map[string]int{"plain": 2, "counted": 4} {
			if tasks := strings.Fields(j.read(name)); len(tasks) != want || len(slices.Compact(slices.Sorted(slices.Values(tasks)))) != 2 {
				t.Errorf("%s: the tasks ran on %v, want %d on two nodes", name, tasks, want)
			}
		}
		if got := slices.Compact(slices.Sorted(strings.FieldsSeq(j.read("gpus")))); !slices.Equal(got, strings.Fields(j.read("chosen"))) {
			t.Errorf("a script's tasks ran on %v, want %s", got, j.read("chosen"))
		}
	})
	t.Run("a requeued job is a new run", func(t *testing.T) {
		j := s.submit(t, `[ -n "$SLURM_RESTART_COUNT" ] || { echo started >&2; sleep 120; }`+"\nsrun "+writeOwnFile+"\n"+saveAdvice, "sbatch", "-N1", "--requeue", "--comment=ostler: "+request)
		testenv.Eventually(t, "the job starts", func() bool { log, _ := os.ReadFile(j.cwd + "/log"); return len(log) > 0 })
		s.run(t, s.dir, "scontrol", "requeue", j.number)
		wantReleased(t, j.number+":r0")
		// Slurm holds a requeued job back for two minutes, unless told otherwise. It must wait a little,
		// since slurmd refuses a run that begins in the same whole second in which the last one was killed.
		s.waitIdle(t)
		s.run(t, s.dir, "scontrol", "update", "jobid="+j.number, "starttime=now+2")
		j.wait()
		if advice := j.advice(); advice.JobID != j.number+":r1" {
			t.Errorf("the second run is %s", advice.JobID)
		}
		wantReleased(t, j.number+":r1")
	})

	s.setDeadline(t, "1s")
	for _, outage := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		t.Run("jobs run with the controller "+map[syscall.Signal]string{syscall.SIGSTOP: "hung", syscall.SIGKILL: "gone"}[outage], func(t *testing.T) {
			controller.Signal(outage)
			script := "srun " + writeOwnFile + "\nostler run --files 'x.{rank}' --timeout 1s -- srun true"
			j := s.submit(t, script, "OSTLER_IO="+request, "sbatch", "-N4", "--comment=ostler: "+request)
			if log := j.wait(); !strings.Contains(log, "without advice") || j.read("out/data.3") != slurmNodes[3]+"\n" {
				t.Error("want a word on the missing advice, and the last rank's file")
			}
			s.waitIdle(t)
		})
	}
}
