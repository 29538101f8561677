package hostlist

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"k7-[08-10],a01,a1,n[9-10]": "k7-08 k7-09 k7-10 a01 a1 n9 n10",
		"gw,r[1-2]n[1,3]":           "gw r1n1 r1n3 r2n1 r2n3",
		"a[0-1]b[0-1]c[0-1]":        "a0b0c0 a0b0c1 a1b0c0 a1b0c1 a0b1c0 a0b1c1 a1b1c0 a1b1c1",
		"n[3,1,1]":                  "n3 n1 n1",
		"n[098-101]-ib":             "n098-ib n099-ib n100-ib n101-ib",
		" a,,b\r\nc\t":              "a b c",
		"":                          "",
	} {
		got, err := Expand(list)
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("Expand(%q) = %q, %v, want %s", list, got, err, want)
		}
		if count, err := Count(list); err != nil || count != len(got) {
			t.Errorf("Count(%q) = %d, %v, want %d", list, count, err, len(got))
		}
		var visited []string
		if err := Each(list, func(name []byte) { visited = append(visited, string(name)) }); err != nil || !slices.Equal(visited, got) {
			t.Errorf("Each(%q) gave %q, %v, want %q", list, visited, err, got)
		}
	}
}

func TestFaultyLists(t *testing.T) {
	for list, want := range map[string]string{
		"n[3-1]":                       "descends",
		"n[1-":                         "never closed",
		"n[0-99999999999]":             "more than 1000000",
		"n[0-9223372036854775807]":     "more than 1000000",
		"a[0-999]b[0-999]c[0-999]":     "more than 1000000",
		"a[1-600000],b[1-600000]":      "more than 1000000",
		"n1]":                          "no [ before",
		"n[]":                          "no number or range",
		"n[1-2-3]":                     "no number or range",
		"n[[1]]":                       "no number or range",
		strings.Repeat("x", 256):       "longer than",
		strings.Repeat("[1]", 100_000): "longer than",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%.40q) = %v, want an error with %q", list, err, want)
		}
	}
}

// randomList keeps to what every release of Slurm reads: no text after a name's last bracket.
func randomList(random *rand.Rand) string {
	var names []string
	for range 1 + random.IntN(4) {
		name := []string{"n", "nid", "k7-", "gw", "a0", "c0-0c"}[random.IntN(6)]
		for group := range random.IntN(5) {
			var spans []string
			for range 1 + random.IntN(2) {
				first, width := []int{0, 8, 98, 997}[random.IntN(4)]+random.IntN(3), random.IntN(6)
				span := fmt.Sprintf("%0*d", width, first)
				if random.IntN(3) > 0 {
					span += fmt.Sprintf("-%0*d", width, first+random.IntN(3))
				}
				spans = append(spans, span)
			}
			name += []string{"", "s", "n", "p"}[group] + "[" + strings.Join(spans, ",") + "]"
		}
		names = append(names, name)
	}
	return strings.Join(names, ",")
}

func TestCompressRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		names, err := Expand(randomList(random))
		if err != nil {
			t.Fatal(err)
		}
		if back, err := Expand(Compress(names)); err != nil || !slices.Equal(back, names) {
			t.Fatalf("Expand(Compress(%q)) = %q, %v", names, back, err)
		}
	}
}

func TestAgreesWithSlurm(t *testing.T) {
	scontrol := testenv.Tool(t, "scontrol")
	conf := filepath.Join(t.TempDir(), "slurm.conf")
	if err := os.WriteFile(conf, []byte("ClusterName=test\nSlurmctldHost=localhost\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(3, 4))
	lists := []string{"k7-[08-10],a01,a1,n[9-10]", "gw,r[1-2]n[1,3]"}
	for range 40 {
		lists = append(lists, randomList(random))
	}
	for _, list := range lists {
		names, err := Expand(list)
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range []string{list, Compress(names)} {
			command := exec.Command(scontrol, "show", "hostnames", form)
			command.Env = []string{"SLURM_CONF=" + conf}
			output, err := command.Output()
			if want := strings.Fields(string(output)); err != nil || !slices.Equal(names, want) {
				t.Fatalf("%s:\nExpand gave   %q\nscontrol gave %q, %v", form, names, want, err)
			}
		}
	}
}
