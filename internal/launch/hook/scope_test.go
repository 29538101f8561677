package hook

import (
	"strings"
	"testing"
)

func TestEveryJob(t *testing.T) {
	for _, tt := range []struct {
		setting, variable, comment string
		served                     bool
	}{
		{setting: "all", served: true},
		{setting: "partition:debug, partition:gpu", served: true},
		{setting: "partition:debug,user:ada", served: true},
		{setting: "partition:gp,user:gpu"},
		{setting: "none"},
		{setting: "all", variable: "off"},
		{setting: "all", comment: "ostler: off"},
	} {
		for _, batch := range []bool{false, true} {
			c := newCluster(t)
			if err := c.hook.EveryJob.Set(tt.setting); err != nil {
				t.Fatal(err)
			}
			variables := []string{"SLURM_JOB_PARTITION=gpu", "SLURM_JOB_USER=ada", "SLURM_JOB_NAME=/home/ada/sweep-17", "OSTLER_IO=" + tt.variable}
			c.call(Hook.Prolog, "SLURM_JOB_COMMENT="+tt.comment)
			if batch {
				handed, _ := c.call(Hook.TaskProlog, variables...)
				variables = append(variables, inherited(handed)...)
			}
			exports, messages := c.call(Hook.TaskProlog, task(0, variables...)...)
			booked := c.service.Booked()
			if strings.Contains(exports, "LD_PRELOAD") != tt.served || (exports != "") != tt.served || messages != "" ||
				tt.served && (!booked.GetOnlyIfLearned() || !booked.GetPatternUnknown() || booked.GetProgram() != "sweep-#") {
				t.Errorf("%+v, batch %t: exports %q, messages %q, booked %v", tt, batch, exports, messages, booked)
			}
		}
	}
	for _, wrong := range []string{"gpu", "true", "user:", "account:a"} {
		if new(Scope).Set(wrong) == nil {
			t.Errorf("%q was taken", wrong)
		}
	}
}

func TestAJobThatDidNotAskHearsOfNoProblem(t *testing.T) {
	c := newCluster(t)
	c.hook.EveryJob.terms, c.hook.Library.Path = []string{"all"}, "/no/libostler.so"
	if exports, _ := c.call(Hook.TaskProlog, task(0)...); exports != "" || c.service.Booked() != nil {
		t.Errorf("the task got %q, and %v was booked", exports, c.service.Booked())
	}
}
