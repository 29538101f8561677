package integration

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// usePlugin configures Slurm as for pyxis: the shipped plugin follows a stand-in for pyxis, and there is no TaskProlog.
func usePlugin(t *testing.T, s *slurmCluster) {
	cc := testenv.Tool(t, "cc")
	if exec.Command(cc, "-E", "-include", "slurm/spank.h", "-xc", os.DevNull).Run() != nil {
		testenv.Missing(t, "Slurm's headers")
	}
	for plugin, source := range map[string]string{"container.so": "testdata/container.c", "ostler.so": s.dir + "/hooks/spank.c"} {
		output, err := exec.Command(cc, "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", s.dir+"/"+plugin, source).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", source, err, output)
		}
	}
	stack := strings.ReplaceAll("required DIR/container.so\noptional DIR/ostler.so DIR/hooks/task-prolog\n", "DIR", s.dir)
	mustDo(t, os.WriteFile(s.dir+"/plugstack.conf", []byte(stack), 0o644))
	conf, err := os.ReadFile(s.dir + "/slurm.conf")
	mustDo(t, err)
	mustDo(t, os.WriteFile(s.dir+"/slurm.conf", regexp.MustCompile(`(?m)^TaskProlog=.*`).ReplaceAll(conf, nil), 0o644))
}

func TestSlurmWithContainers(t *testing.T) {
	controller := startController(t, "--site", example(t, "small/site.yaml"))
	s := startSlurm(t, controller.Address, usePlugin)
	if _, err := s.try(s.dir, "unshare", "--user", "--mount", "true"); err != nil {
		testenv.Missing(t, "user namespaces")
	}
	mustDo(t, os.MkdirAll(s.dir+"/image/usr", 0o755))
	mustDo(t, os.Mkdir(s.dir+"/image/tmp", 0o755))
	mustDo(t, os.Chown(s.dir+"/image/tmp", slurmUser, slurmUser))
	for _, name := range []string{"bin", "lib", "lib64"} {
		mustDo(t, os.Symlink("usr/"+name, s.dir+"/image/"+name))
	}
	contained := "CONTAINER_ROOT=" + s.dir + "/image"
	const request = "files=out/data.{rank} size=1GiB stripe-count=2 min-gain=0"

	t.Run("Slurm fails a container that lacks a task prolog", func(t *testing.T) {
		if output, err := s.try(s.dir, contained, "srun", "--task-prolog="+s.dir+"/hooks/task-prolog", "true"); err == nil || !strings.Contains(output, "task_prolog") {
			t.Errorf("got %v and %q, want the prolog to fail the task", err, output)
		}
	})
	t.Run("a container runs untouched, whether or not it opts in", func(t *testing.T) {
		for _, asked := range []string{"", request} {
			if output := s.run(t, s.lustre.Path(), contained, "OSTLER_IO="+asked, "srun", "-N2", "sh", "-c", `printf %s "$LD_PRELOAD$OSTLER_ADVICE_OSTS"`); output != "" {
				t.Errorf("with the request %q, its tasks print %q", asked, output)
			}
		}
	})
	t.Run("other steps get their layouts, in a mount namespace too", func(t *testing.T) {
		for _, prefix := range []string{"", "CONTAINER_ROOT=/ "} {
			j := s.submit(t, prefix+"srun "+writeOwnFile+"\n"+saveAdvice+"\n"+contained+" srun true", "sbatch", "-N3", "-n5", "--comment=ostler: "+request)
			if log := j.wait(); log != "finished\n" {
				t.Errorf("the job's log has %q", log)
			}
			j.wantRanks(j.advice(), 5)
		}
	})
	t.Run("a broken or missing script neither fails a task nor touches its input and output", func(t *testing.T) {
		script := s.dir + "/hooks/task-prolog"
		mustDo(t, os.Remove(script))
		for range 2 {
			if output := s.run(t, s.dir, "sh", "-c", `echo input | srun sh -c 'cat; printf %s "$CUT"'`); output != "input" {
				t.Errorf("the task prints %q, want its input", output)
			}
			mustDo(t, os.WriteFile(script, []byte("#!/bin/sh\ncat; echo noise; echo noise >&2; printf 'export CUT=sh'; kill -9 $$\n"), 0o755))
		}
	})
}
