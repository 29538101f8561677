package request

import (
	"strings"
	"testing"
)

func TestAProgramsNameHoldsNoPath(t *testing.T) {
	for line, want := range map[string]string{
		"dd if=/dev/zero of=/scratch/ada/out":         "dd",
		"srun -N 4 --exclusive /bin/cat /secret/file": "cat",
		"env A=1 sh /home/ada/run-0042.sh":            "run-#.sh",
		"mpiexec -n 4 ./h5train.py --epochs 3":        "h5train.py",
		"no-such-program":                             "",
	} {
		if got := Program(strings.Fields(line)); got != want {
			t.Errorf("Program(%s) = %q, want %q", line, got, want)
		}
	}
	if got := ProgramName("a\x1b\xff" + strings.Repeat("𝄞", 100)); len(got+" later steps") > 128 || !strings.HasPrefix(got, "a𝄞") {
		t.Errorf("an odd name became %q", got)
	}
}
