package integration

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// testRealPrograms runs programs that create their files exclusively, or remove them first, on two nodes with two
// ranks each: once under the hooks, and once under ostler run.
func testRealPrograms(t *testing.T, s *slurmCluster) {
	compile := func(t *testing.T, compiler, source string) string {
		program := s.dir + "/" + strings.ReplaceAll(source, ".", "-")
		if output, err := exec.Command(testenv.Tool(t, compiler), "-Wall", "-Wextra", "-Werror", "-o", program, "testdata/"+source).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return program
	}
	python := func(module, code string) func(*testing.T) string {
		return func(t *testing.T) string {
			if exec.Command("/usr/bin/python3", "-c", "import "+module).Run() != nil {
				testenv.Missing(t, module+" for Debian's python3")
			}
			return fmt.Sprintf(`/usr/bin/python3 -c 'import os, %s; name = "f." + os.environ["SLURM_PROCID"]; %s'`, module, code)
		}
	}
	ior := func(options string) func(*testing.T) string {
		return func(t *testing.T) string {
			path, err := exec.LookPath("ior")
			if err != nil {
				t.Skip("this test needs ior, built with MPICH, on the PATH; neither Debian nor conda-forge has it")
			}
			return path + " -w -r -b 1m -t 1m -o f " + options
		}
	}
	for _, tt := range []struct {
		name, files string
		command     func(*testing.T) string
		// file names a rank's file, and is nil for a program that removes its files at the end.
		file  func(rank int) string
		count int
	}{
		{"h5py", "f.{rank}", python("h5py", `f = h5py.File(name, "x"); f["a"] = range(999); f.close()`), named("f.RANK"), 4},
		{"netCDF", "f.{rank}", python("netCDF4", `netCDF4.Dataset(name, "w", clobber=False).close()`), named("f.RANK"), 4},
		{"classic netCDF", "f.{rank}", python("netCDF4", `netCDF4.Dataset(name, "w", clobber=False, format="NETCDF3_CLASSIC").close()`), named("f.RANK"), 4},
		{"gfortran", "f.{rank}", func(t *testing.T) string {
			return "sh -c '" + compile(t, "gfortran", "checkpoint.f90") + " f.$SLURM_PROCID'"
		}, named("f.RANK"), 4},
		{"MPI-IO", "f", func(t *testing.T) string { return compile(t, "mpicc.mpich", "mpiio.c") + " f" }, named("f"), 1},
		{"IOR with a file for each rank", "f.{rank:08}", ior("-F -i 2"), nil, 8},
		{"IOR through MPI-IO", "f", ior("-a MPIIO"), nil, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			command := tt.command(t)
			script := fmt.Sprintf("srun --mpi=pmi2 %s%s\nostler jobs $SLURM_JOB_ID >shown\ncd out\n", advised("ranks"), command) +
				fmt.Sprintf("ostler run --files '%s' --size 1GiB --stripe-count 2 --min-gain 0 -- srun --mpi=pmi2 %s", tt.files, command)
			j := s.submit(t, script, "sbatch", "-N2", "--ntasks-per-node=2", "--comment=ostler: size=1GiB stripe-count=2 min-gain=0 files="+tt.files)
			want := fmt.Sprintf("%d of %[1]d as planned", tt.count)
			if log := j.wait(); !strings.Contains(log, " "+want) || !strings.Contains(j.read("shown"), " "+want) {
				t.Errorf("want %q from ostler run, and from the hooks in:\n%s", want, j.read("shown"))
			}
			if tt.file != nil {
				j.wantAdvised(j.read("ranks"), 4, tt.file)
			}
		})
	}
	t.Run("MPI-IO gets hints where the library cannot be loaded", func(t *testing.T) {
		script := "srun --mpi=pmi2 sh -c 'echo striping_unit $OSTLER_ADVICE_STRIPE_SIZE >want; exec " + compile(t, "mpicc.mpich", "mpiio.c") + " f'"
		j := s.submit(t, script, "OSTLER_LIBRARY=/nowhere/libostler.so", "sbatch", "-N2", "--comment=ostler: files=f size=1GiB transfer-size=8MiB min-gain=0")
		if j.wait(); !strings.Contains(s.run(t, s.dir, "ostler", "jobs", j.number), "/nowhere") || j.read("stdout") != "2 ranks, "+j.read("want") {
			t.Errorf("the program said %q, want %q and a word in ostler jobs", j.read("stdout"), j.read("want"))
		}
	})
}
