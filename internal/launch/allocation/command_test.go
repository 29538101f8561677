package allocation

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const slurmJob = "SLURM_JOB_ID=71 SLURMD_NODENAME=n1 "

// jobs are the environments of batch scripts on nodes with four CPUs and two GPUs.
var jobs = map[string]string{
	"-N4 -n8":                 slurmJob + "SLURM_JOB_NODELIST=n[1-4] SLURM_JOB_NUM_NODES=4 SLURM_JOB_CPUS_PER_NODE=4,2,1(x2) SLURM_TASKS_PER_NODE=4,2,1(x2) SLURM_NTASKS=8",
	"-N3 --exclusive":         slurmJob + "SLURM_JOB_NODELIST=n[1-3] SLURM_JOB_NUM_NODES=3 SLURM_JOB_CPUS_PER_NODE=4(x3) SLURM_TASKS_PER_NODE=4(x3) SLURM_GPUS_ON_NODE=2",
	"-N3 -c2 --exclusive":     slurmJob + "SLURM_JOB_NODELIST=n[1-3] SLURM_JOB_NUM_NODES=3 SLURM_JOB_CPUS_PER_NODE=4(x3) SLURM_TASKS_PER_NODE=2(x3) SLURM_CPUS_PER_TASK=2",
	"-N4 --ntasks-per-node=2": slurmJob + "SLURM_JOB_NODELIST=n[1-4] SLURM_JOB_NUM_NODES=4 SLURM_JOB_CPUS_PER_NODE=2(x4) SLURM_TASKS_PER_NODE=2(x4) SLURM_NTASKS=8 SLURM_NTASKS_PER_NODE=2",
	"-N2 -n4 : -N2 -n2": slurmJob + `SLURM_JOB_NODELIST=n[1-2] SLURM_TASKS_PER_NODE=3,1 SLURM_NTASKS=4 SLURM_HET_SIZE=2
		SLURM_JOB_ID_HET_GROUP_0=71 SLURM_JOB_NODELIST_HET_GROUP_0=n[1-2] SLURM_TASKS_PER_NODE_HET_GROUP_0=3,1 SLURM_NTASKS_HET_GROUP_0=4
		SLURM_JOB_ID_HET_GROUP_1=72 SLURM_JOB_NODELIST_HET_GROUP_1=n[3-4] SLURM_TASKS_PER_NODE_HET_GROUP_1=1(x2) SLURM_NTASKS_HET_GROUP_1=2`,
	"none": "SLURMD_NODENAME=n1",
}

// wantPlaces takes lines of the form "command => the number of each rank's node", or "command => words of the error".
func wantPlaces(t *testing.T, job, lines string) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "")
	for name, text := range map[string]string{"plain": "n3\nn4\n", "counted": "n3.hsn:2\nn4.hsn:1\n", "ranks": "n4\nn2\nn2\nn1\n"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env := environment(jobs[job])
	whole, _ := Source{Getenv: env}.Find(t.Context())
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		placed, err := ReadLaunch(strings.Fields(command)).Place(whole, env)
		got := strings.NewReplacer("nid0000", "", "n", "").Replace(strings.Join(placed.RankNodes(), ""))
		if err == nil && got != want || err != nil && (len(want) < 12 || !strings.Contains(err.Error(), want)) {
			t.Errorf("in the job %s, %s: got %s, %v; want %s", job, command, got, err, want)
		}
	}
}

// The places of the ranks follow what Slurm 25.05.8 did in these jobs.
func TestSrun(t *testing.T) {
	wantPlaces(t, "-N4 -n8", `
		srun app -n 1 => 11112234
		./script -n 1 => 11112234
		srun -w n3 app => 11112234
		srun -w n4,n2 -n3 app => 124
		srun -w n3 -N2 -n2 app => 13
		srun -w ./ranks -n3 app => 124
		srun -x n1 -n3 app => 234
		srun -r2 -N2 -n2 app => 34
		srun -r 1 -n 2 app => 23
		srun -N2 --ntasks-per-node=1 app => 12
		srun -n5 --ntasks-per-node=2 app => 11234
		srun -m plane=2 -n6 app => 112234
		srun -m cyclic:block -n6 app => 123412
		srun -N2-3 -n6 app => 111223
		srun -m arbitrary -w n4,n2,n2 -n3 app => 422
		srun -n1 a : -n2 b => 122`)
	wantPlaces(t, "-N3 --exclusive", `
		srun app => 123
		srun -n5 app => 11223
		srun -c2 app => 112233
		srun -N2 app => 12
		srun -n5 -m block,pack app => 11123
		srun -n10 -m plane=2 app => 1122331122
		srun -n4 --ntasks-per-node=2 app => 1123
		srun -n5 a : -n2 b => 1112233
		srun --ntasks-per-gpu=2 -N2 app => 12121212`)
	wantPlaces(t, "-N3 -c2 --exclusive", "srun app => 112233")
	wantPlaces(t, "-N4 --ntasks-per-node=2", `
		srun -N2 app => 1122
		srun -x n1 -N3 app => 223344`)
	wantPlaces(t, "-N2 -n4 : -N2 -n2", `
		srun app => 1112
		srun a : b => 111234
		srun --het-group=1 app => 34
		srun --het-group=0,1 app => 111234
		srun -n2 --het-group=1 a : -n2 --het-group=0 b => 1234
		srun a : b : c => has no component 2`)
}

func TestSpellingsOfOptions(t *testing.T) {
	wantPlaces(t, "-N3 --exclusive", `
		srun -lun2 app => 12
		srun --exclusive --pty -K -n 2 app => 12
		srun --exclusive app -n 2 => 123
		srun --ntasks-per-no 2 --dist cyclic app => 123123
		srun --comment -n9 -n2 -- app => 12
		srun --container-image=x --site-flag -n2 app => 12
		/usr/bin/time -v env A=1 /opt/bin/srun -n2 app => 12
		env SLURM_NTASKS=2 srun app => 12
		./srun.sh -n2 => 111122223333
		time -o srun.log srun -n2 app => 12
		perf stat srun -n2 app => options of srun behind "perf"
		srun --site-option x -n2 app => may or may not take "x"
		srun -n 2k app => "2k" is no count
		srun -n 99999999999 app => is no count up to
		srun -N5 app => asks for 5 nodes
		srun -w n9 app => "n9" is not in the allocation
		jsrun -n 2 app => does not know its options`)
}

func TestMpiexec(t *testing.T) {
	wantPlaces(t, "-N3 --exclusive", `
		mpiexec -n 6 app => 111122
		mpiexec.hydra -np 5 -ppn 2 app => 11223
		mpiexec -n 8 -ppn 2 app => 11223311
		mpiexec -genv A 1 -env B=2 -rmk slurm -n 2 -ppn 1 app => 12
		mpiexec -n 3 -f plain app => 343
		mpiexec -f counted app => 334
		mpiexec -hosts n3,n1 -n 4 -ppn 2 app => 3311
		mpiexec -f plain -n 1 a : -n 2 b => 343
		mpiexec -host n3 -n 2 a : -host n1 -n 1 b => 331
		mpiexec -n 4 --ppn 2 -d 8 --cpu-bind depth --env A=1 --no-vni app => 1122
		mpirun --mca a b -x C -d -np 4 -N 2 app => 1122
		mpirun -np 5 --map-by node app => 12312
		mpirun -np 5 --map-by node:PE=2 --rank-by slot app => 11223
		mpirun -np 5 --map-by socket app => 11112
		mpirun --map-by ppr:2:node app => 112233
		mpirun --map-by ppr:2:node --rank-by node app => 123123
		mpirun --pernode app => 123
		mpirun -H n3:2,n2,n3 app => 3332
		mpirun -H n3:2 -H n2 app => 332
		mpirun.openmpi --host n3 --host n1 -np 2 app => 31
		mpirun -H n3,n2 -np 4 --oversubscribe app => 3322
		mpirun --hostfile ranks -np 3 app => 422
		mpirun -np 3 a : -np 2 b => 11112
		mpirun -H n3 -np 1 a : -np 1 b => 31
		mpirun --map-by ppr:2:socket app => does not follow --map-by
		mpirun --rankfile ranks app => does not follow --rankfile
		mpiexec -f missing app => no such file`)
	wantPlaces(t, "none", `
		mpirun -H n2:2 app => 22
		mpirun -np 2 app => found no allocation`)
}

func TestOtherLaunchers(t *testing.T) {
	wantPlaces(t, "-N3 --exclusive", `
		srun torchrun --nnodes 3 --nproc-per-node 2 train.py => 112233
		srun -N2 apptainer exec x.sif python -m torch.distributed.run --nproc_per_node=gpu train.py => 1122
		srun bash -c torchrun --nproc-per-node $SLURM_GPUS_ON_NODE train.py => 112233
		torchrun --nnodes=1:2 --rdzv-id 7 --nproc 3 train.py --nproc-per-node 9 => 111222
		torchrun --standalone --nproc-per-node 2 train.py => 11
		srun torchrun --nproc-per-node cpu train.py => cannot count the workers
		aprun -n3 -N 1 -L 9,4-5 app => 945
		aprun -n 2 -N 2 a : -n 1 b => 112
		flux run -N 1 -n 3 app => 111
		flux run -N2 -n6 --taskmap=cyclic:2 app => 112212`)
}

func TestChoose(t *testing.T) {
	for _, tt := range []struct{ job, command, want string }{
		{"-N3 --exclusive", "srun app", "n[1-3] [1 1 1] 1"},
		{"-N3 --exclusive", "./script", "n[1-3] [1 1 1] 1"},
		{"-N3 --exclusive", "perf stat srun -l app", "n[1-3] [1 1 1] 1"},
		{"-N3 --exclusive", "mpirun app", "n[1-3] [4 4 4] 4"},
		{"-N3 --exclusive", "srun -N2 -n4 -m cyclic app", "n[1-3] [2 2 2] cyclic 2"},
		{"-N3 --exclusive", "srun --ntasks-per-gpu=1 app", "n[1-3] [2 2 2] 2"},
		{"-N3 --exclusive", "srun torchrun --nproc-per-node 8 a", "n[1-3] [8 8 8] 1"},
		{"-N3 --exclusive", "srun -N3 app", "more than --writers"},
		{"-N3 --exclusive", "srun -w n1 app", "names its own nodes"},
		{"-N4 -n8", "srun app", "n[1-4] [1 1 1 1] 1"},
		{"-N4 -n8", "srun -n4 app", "n[1-2] [2 2] 2"},
		{"-N4 -n8", "srun -n6 app", "too few nodes"},
	} {
		env := environment(jobs[tt.job])
		whole, _ := SlurmJob(env)
		choice, err := ReadLaunch(strings.Fields(tt.command)).Choose(whole, 2, 0, env)
		if got := fmt.Sprint(describe(choice.Allocation, err), " ", choice.TasksPerNode); !strings.Contains(got, tt.want) {
			t.Errorf("in the job %s, %s: got %s, want %s", tt.job, tt.command, got, tt.want)
		}
	}
}
