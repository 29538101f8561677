package integration

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

// slurmNodes are compute nodes of the small example, far apart on its torus.
var slurmNodes = []string{"nid000", "nid001", "nid040", "nid090"}

// slurmUser is nobody.
const slurmUser = 65534

// slurmCluster is real Slurm on loopback, with the shipped hooks and a stand-in for Lustre.
type slurmCluster struct {
	dir, ostler string
	lustre      layouttest.Lustre
	environment []string
}

const slurmConf = `ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=DIR/munge.socket
ProctrackType=proctrack/linuxproc
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=60
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/%n.pid
PartitionName=batch Nodes=ALL Default=YES State=UP
`

func mustDo(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startSlurm lets each of amendments change the configuration before Slurm reads it.
func startSlurm(t *testing.T, controller string, amendments ...func(*testing.T, *slurmCluster)) *slurmCluster {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to start Slurm")
	}
	for _, tool := range []string{"munged", "mungekey", "slurmctld", "slurmd", "sbatch"} {
		testenv.Tool(t, tool)
	}
	// The jobs' user must be able to reach it, which t.TempDir does not allow.
	dir, err := os.MkdirTemp("", "ostler-slurm-")
	mustDo(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	mustDo(t, os.Chmod(dir, 0o755))
	built(t, "cmd/ostler-hook", "standin") // The hooks' scripts find it beside ostler.
	s := &slurmCluster{dir: dir, ostler: built(t, "cmd/ostler", "standin")}
	for _, name := range []string{"state", "hooks", "lustre", "node"} {
		mustDo(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	s.lustre, err = layouttest.New(dir+"/lustre", "scratch")
	mustDo(t, err)
	for _, path := range []string{s.lustre.Dir, s.lustre.Path(), dir + "/node"} {
		mustDo(t, os.Chown(path, slurmUser, slurmUser))
	}
	settings := []string{"OSTLER_CONTROLLER=" + controller, "OSTLER_INSECURE=true", layouttest.Variable + "=" + s.lustre.Dir}
	path := strings.Join([]string{filepath.Dir(s.ostler), filepath.Dir(testenv.Tool(t, "sbatch")), "/usr/bin:/bin"}, ":")
	s.environment = append(settings, "SLURM_CONF="+dir+"/slurm.conf", "PATH="+path, "UCX_TLS=sm,self", "OSTLER_PLAN_DIR="+dir+"/node", "OSTLER_TIMEOUT=1m")
	s.setDeadline(t, "60s")
	s.configure(t)
	for _, amend := range amendments {
		amend(t, s)
	}

	munge := []string{"--key-file=" + dir + "/munge.key", "--socket=" + dir + "/munge.socket", "--pid-file=" + dir + "/munge.pid", "--seed-file=" + dir + "/munge.seed"}
	mustDo(t, exec.Command("mungekey", "-c", "-k", dir+"/munge.key").Run())
	start(t, "munged", append(munge, "--foreground")...)
	testenv.Eventually(t, "munged listens", func() bool { _, err := os.Stat(dir + "/munge.socket"); return err == nil })
	start(t, "slurmctld", "-D", "-f", dir+"/slurm.conf")
	for _, node := range slurmNodes {
		start(t, "slurmd", "-D", "-f", dir+"/slurm.conf", "-N", node)
	}
	t.Cleanup(func() { _, _ = s.try(dir, "scancel", "--me") }) // only a failed test leaves a job
	s.waitIdle(t)
	return s
}

// configure installs the shipped hooks, and writes slurm.conf with the shipped lines.
func (s *slurmCluster) configure(t *testing.T) {
	shipped := filepath.Join(testenv.Root(t), "deploy", "slurm")
	mustDo(t, os.CopyFS(s.dir+"/hooks", os.DirFS(shipped)))
	lines, err := os.ReadFile(shipped + "/slurm.conf")
	mustDo(t, err)
	port := func() string { _, port, _ := net.SplitHostPort(freeAddress(t)); return port }
	conf := strings.ReplaceAll(slurmConf, "DIR", s.dir) + strings.ReplaceAll(string(lines), "/usr/libexec/ostler/slurm", s.dir+"/hooks")
	conf += "SlurmctldPort=" + port() + "\n"
	for _, node := range slurmNodes {
		conf += fmt.Sprintf("NodeName=%s NodeHostname=localhost NodeAddr=127.0.0.1 Port=%s CPUs=8 Gres=gpu:2\n", node, port())
		mustDo(t, os.Mkdir(s.dir+"/spool-"+node, 0o755))
	}
	mustDo(t, os.WriteFile(s.dir+"/slurm.conf", []byte(conf), 0o644))
	mustDo(t, os.WriteFile(s.dir+"/gres.conf", []byte("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"), 0o644))
	// Slurm 22.05 cannot be told to do without cgroups, but leaves those of version 1 alone.
	cgroups := "disabled"
	if strings.Contains(s.run(t, s.dir, "srun", "--version"), " 22.") {
		cgroups = "cgroup/v1"
	}
	mustDo(t, os.WriteFile(s.dir+"/cgroup.conf", []byte("CgroupPlugin="+cgroups+"\n"), 0o644))
}

// setDeadline writes the hooks' settings. A long deadline keeps a busy machine from failing the test.
func (s *slurmCluster) setDeadline(t *testing.T, deadline string) {
	text := fmt.Sprintf("ostler=%s\nlimit=70\nexport OSTLER_DEADLINE=%s OSTLER_FOLLOW_EVERY=2s OSTLER_NODE_DIR=%s/node %s\n", s.ostler, deadline, s.dir, strings.Join(s.environment[:3], " "))
	mustDo(t, os.WriteFile(s.dir+"/hooks/slurm.env", []byte(text), 0o644))
}

// try runs a command as the jobs' user.
func (s *slurmCluster) try(dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "env", args...)
	command.Dir, command.Env, command.WaitDelay = dir, s.environment, time.Second
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: slurmUser, Gid: slurmUser}, Pdeathsig: syscall.SIGKILL}
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (s *slurmCluster) run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	output, err := s.try(dir, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// waitIdle waits until every node is idle, which a drained one is not.
func (s *slurmCluster) waitIdle(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, "every node is idle", func() bool {
		states, _ := s.try(s.dir, "sinfo", "-h", "-o", "%D %T")
		return states == fmt.Sprint(len(slurmNodes), " idle")
	})
}

// slurmJob is a batch job in a directory of its own on the stand-in.
type slurmJob struct {
	*slurmCluster
	t           *testing.T
	number, cwd string
}

// submit starts a script; variables that precede "sbatch" in args go into its environment.
// Its standard output goes to the file "stdout", and its standard error to "log".
func (s *slurmCluster) submit(t *testing.T, script string, args ...string) slurmJob {
	t.Helper()
	cwd := s.run(t, s.dir, "mktemp", "-d", "-p", s.lustre.Path())
	mustDo(t, os.WriteFile(cwd+".sh", []byte("#!/bin/sh\nset -e\nmkdir -p out\n"+script+"\necho finished >&2\n"), 0o644))
	at := slices.Index(args, "sbatch") + 1
	number := s.run(t, cwd, slices.Concat(args[:at], []string{"--parsable", "--open-mode=append", "-o", "stdout", "-e", "log"}, args[at:], []string{cwd + ".sh"})...)
	t.Cleanup(func() {
		if log, _ := os.ReadFile(cwd + "/log"); t.Failed() {
			t.Logf("job %s:\n%s", number, log)
			_, _ = s.try(s.dir, "scancel", number) // it may have ended
		}
	})
	return slurmJob{s, t, number, cwd}
}

// wait returns the log of a job that has succeeded.
func (j slurmJob) wait() string {
	j.t.Helper()
	var state string
	testenv.Eventually(j.t, "job "+j.number+" ends", func() bool {
		state, _ = j.try(j.dir, "squeue", "-h", "-t", "all", "-j", j.number, "-o", "%T")
		state, _, _ = strings.Cut(state, "\n") // a heterogeneous job has a line for each component
		return state == "COMPLETED" || state == "FAILED" || state == "CANCELLED"
	})
	log := j.read("log")
	if state != "COMPLETED" || !strings.Contains(log, "finished") {
		j.t.Fatalf("job %s is %s", j.number, state)
	}
	if stdout := j.read("stdout"); strings.Contains(stdout, "ostler:") {
		j.t.Errorf("ostler has written to the job's standard output: %s", stdout)
	}
	return log
}

func (j slurmJob) read(name string) string {
	j.t.Helper()
	text, err := os.ReadFile(filepath.Join(j.cwd, name))
	mustDo(j.t, err)
	return string(text)
}
