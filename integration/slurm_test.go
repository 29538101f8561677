package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// saveAdvice is a script's line that keeps the controller's own word, for the test to compare with.
const saveAdvice = "ostler watch --count 1 >advice.json"

// writeOwnFile is an application that knows nothing of ostler.
const writeOwnFile = `sh -c 'echo $SLURMD_NODENAME >out/data.$SLURM_PROCID'`

func (j slurmJob) advice() job.Advice {
	j.t.Helper()
	var advice job.Advice
	mustDo(j.t, json.Unmarshal([]byte(j.read("advice.json")), &advice))
	return advice
}

// wantLayoutCall checks that Lustre was asked for a file's advised layout, in these very bytes.
func (j slurmJob) wantLayoutCall(name string, file job.File) {
	j.t.Helper()
	want, err := layout.Exact(file.StripeSize, file.OSTs...).Encode()
	mustDo(j.t, err)
	var got []byte
	for _, call := range j.lustre.Calls() {
		if call.Path == filepath.Join(j.cwd, name) {
			got = call.Data
		}
	}
	if !bytes.Equal(got, want) {
		j.t.Errorf("%s was given the layout %x, want %x", name, got, want)
	}
}

// wantRanks checks that each rank ran on its advised node, and wrote a file that had its advised layout.
func (j slurmJob) wantRanks(advice job.Advice, count int) {
	j.t.Helper()
	for _, file := range advice.Files {
		name := fmt.Sprint("out/data.", file.Rank)
		if node := strings.TrimSpace(j.read(name)); node != file.Node {
			j.t.Errorf("rank %d ran on %s, want %s", file.Rank, node, file.Node)
		}
		j.wantLayoutCall(name, file)
	}
	entries, _ := os.ReadDir(j.cwd + "/out")
	if leftovers, _ := filepath.Glob(j.cwd + "/.ostler*"); len(advice.Files) != count || len(entries) != count || len(leftovers) > 0 {
		j.t.Errorf("%d files were advised, and there are %v and %v; want %d files", len(advice.Files), entries, leftovers, count)
	}
}

func TestSlurm(t *testing.T) {
	compiler := testenv.Tool(t, "mpicc.mpich")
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
		j := s.submit(t, "test -z \"$(srun true)\"; test ! -e out/data.0; test -d out\nsrun "+writeOwnFile+"\n"+saveAdvice, "sbatch", "-N3", "-n5", "--comment=ostler: "+request)
		if log := j.wait(); !strings.Contains(log, "O_EXCL") {
			t.Error("the log has no warning")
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
	t.Run("srun alone opts in with its comment", func(t *testing.T) {
		cwd := s.run(t, s.dir, "mktemp", "-d", "-p", s.lustre.Path())
		s.run(t, cwd, "srun", "-N2", "--comment=ostler: "+request, "sh", "-c", `test -f out/data.$SLURM_PROCID && test -n "$OSTLER_ADVICE_OSTS"`)
	})
	t.Run("MPI-IO receives the hints", func(t *testing.T) {
		if output, err := exec.Command(compiler, "-o", s.dir+"/hints", "testdata/hints.c").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		j := s.submit(t, "srun --mpi=pmi2 "+s.dir+"/hints all\n"+saveAdvice, "sbatch", "-N2", "--comment=ostler: files=all transfer-size=8MiB min-gain=0")
		log, file := j.wait(), j.advice().Files[0]
		if want := fmt.Sprintf("2 ranks, striping_unit %d\n", file.StripeSize); !strings.Contains(log, want) || len(j.read("all")) != 8 {
			t.Errorf("want %q in the log, and both ranks' bytes", want)
		}
		j.wantLayoutCall("all", file)
	})
	t.Run("chosen writers run on the chosen nodes", func(t *testing.T) {
		// Someone else fills the ports of the first nodes, so that the choice is not Slurm's own.
		busy, err := jobs.Advise(t.Context(), &pb.AdviseRequest{JobId: "busy", Spec: &pb.JobSpec{Nodes: "nid[000-001]", RanksPerNode: 8, BytesPerRank: 1 << 40}})
		mustDo(t, err)
		_, err = busy.Recv()
		mustDo(t, err)
		script := fmt.Sprintf("cat >inner <<'END'\nsrun %s\n%s\nEND\nostler run --files 'out/data.{rank}' --writers 2 --ranks-per-node 2 --min-gain 0 --timeout 1m -- sh -e inner", writeOwnFile, saveAdvice)
		j := s.submit(t, script, "sbatch", "-N4", "--ntasks-per-node=2")
		j.wait()
		advice := j.advice()
		if writers, _ := hostlist.Expand(advice.Writers); len(writers) != 2 || slices.Equal(writers, slurmNodes[:2]) {
			t.Errorf("the writers are %s, want two that are not simply the first", advice.Writers)
		}
		j.wantRanks(advice, 4)
		wantReleased(t, advice.JobID)
	})
	t.Run("a requeued job is a new run", func(t *testing.T) {
		j := s.submit(t, `[ -n "$SLURM_RESTART_COUNT" ] || { echo started; sleep 120; }`+"\nsrun "+writeOwnFile+"\n"+saveAdvice, "sbatch", "-N1", "--requeue", "--comment=ostler: "+request)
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
			script := "mkdir out; srun " + writeOwnFile + "\nostler run --files 'x.{rank}' --timeout 1s -- srun true"
			j := s.submit(t, script, "OSTLER_IO="+request, "sbatch", "-N4", "--comment=ostler: "+request)
			if log := j.wait(); !strings.Contains(log, "without advice") || j.read("out/data.3") != slurmNodes[3]+"\n" {
				t.Error("want a word on the missing advice, and the last rank's file")
			}
			s.waitIdle(t)
		})
	}
}
