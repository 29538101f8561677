package hugepages

import (
	"os"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
)

func TestAskingTakesAddressesAndNoMemory(t *testing.T) {
	if mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled"); !strings.Contains(string(mode), "[madvise]") {
		t.Skipf("this kernel need not be asked for huge pages: %s", mode)
	}
	const asked = 512 << 20
	Ask(asked)
	self, err := procfs.Self()
	if err != nil {
		t.Fatal(err)
	}
	status, err := self.NewStatus()
	maps, _ := os.ReadFile("/proc/self/smaps")
	if advised := strings.Contains(string(maps), " hg"); err != nil || !advised || status.VmHWM > asked/2 {
		t.Errorf("the heap is advised: %t, and its peak is %d MiB; %v", advised, status.VmHWM>>20, err)
	}
}
