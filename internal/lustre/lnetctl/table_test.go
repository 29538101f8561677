package lnetctl

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"ostler.example/ostler/internal/lustre"
)

func TestATableTooLongToListIsReadFromTheRoutesFile(t *testing.T) {
	for _, count := range []int{0, MostListed, MostListed + 1, 1150} {
		file, listing := "Routing disabled\nnet      hops priority   state router\n", "route:\n"
		for i := range count {
			hops, state := []int{-1, 1}[i%2], []string{"up", "up", "down"}[i%3]
			file += fmt.Sprintf("o2ib%-4d %4d %8d %7s %d@gni\n", 1+i%36, hops, i%5, state, i)
			listing += fmt.Sprintf("- net: o2ib%d\n  gateway: %d@gni\n  hop: %d\n  priority: %d\n  state: %s\n", 1+i%36, i, hops, i%5, state)
		}
		table, err := Tool{lustre.RunnerFunc(func(_ context.Context, tool string, _ ...string) (lustre.Output, error) {
			if tool == "lctl" {
				return lustre.Output{Stdout: []byte(file)}, nil
			}
			return lustre.Output{Stderr: []byte("---\nshow:\n-     route:\n      errno: -90\n      descr: ! \"refused\"\n...\n"), Exit: 234}, nil
		})}.Table(t.Context())
		if count <= MostListed {
			if err == nil || !strings.Contains(err.Error(), "refused") {
				t.Errorf("%d routes do not explain the failure, yet the error is %v", count, err)
			}
			continue
		}
		want, _ := ParseRoutes([]byte(listing))
		if err != nil || len(table.Routes) != count || fmt.Sprint(table.Routes) != fmt.Sprint(want) {
			t.Errorf("a table of %d routes differs from its listing (error %v)", count, err)
		}
	}
}
