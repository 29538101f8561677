package launch

import (
	"strings"
	"testing"
)

func TestTheLibraryPassesSrunsExport(t *testing.T) {
	for list, want := range map[string]string{
		"":                        "",
		"ALL,A=1":                 "ALL,A=1",
		"NONE":                    "PLAN,LD_PRELOAD=/lib",
		"A,LD_PRELOAD":            "PLAN,A,LD_PRELOAD",
		"ALL,LD_PRELOAD=/darshan": "ALL,LD_PRELOAD=/darshan:/lib",
	} {
		if got := exportedWith(list, "/lib", []string{"PLAN"}); got != want {
			t.Errorf("--export=%s became %s, want %s", list, got, want)
		}
	}
}

func TestOnWriters(t *testing.T) {
	for line, want := range map[string]string{
		"srun -N2 --ntasks-per-gpu=1 app -v": "srun -N2 --ntasks-per-gpu=1 --exclude=/others app -v",
		"srun -- app":                        "srun --exclude=/others -- app",
		"srun -N3 app":                       "srun -N3 app",
		"srun -r1 app":                       "srun -r1 app",
		"srun a : b":                         "srun a : b",
	} {
		if got := strings.Join(OnWriters(strings.Fields(line), 2, "/others"), " "); got != want {
			t.Errorf("%s became %s, want %s", line, got, want)
		}
	}
}
