package calibrate

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

func upTo(count int) (indices []int) {
	for i := range count {
		indices = append(indices, i)
	}
	return indices
}

// machine has eight OSTs of 100 bytes a second on four servers, behind a client.
type machine struct {
	client  float64
	written int64
	// first holds the rates of OSTs' first tests, and slow those of all; 0 hangs and -1 refuses.
	first, slow map[int]float64
}

func (m *machine) measure(t *testing.T, budget Budget) *Result {
	plan, err := budget.Plan(upTo(8))
	if err != nil {
		t.Fatal(err)
	}
	probe := func(_ context.Context, test test) (Rates, error) {
		m.written += test.bytes
		var sum float64
		for _, ost := range test.osts {
			rate, odd := m.first[ost]
			delete(m.first, ost)
			if !odd {
				rate, odd = m.slow[ost]
			}
			switch {
			case !odd:
				rate = 100
			case rate == 0:
				<-t.Context().Done()
			case rate < 0:
				return Rates{}, errors.New("closed")
			}
			sum += rate
		}
		return Rates{min(sum, m.client), min(sum, m.client)}, nil
	}
	result, err := measurement{plan, probe, func(i int) site.ServerID { return site.ServerID(i / 2) }, func(string, Figure) {}}.run(t.Context(), "fs")
	if err != nil || m.written > plan.Bytes {
		t.Fatalf("wrote %d bytes of %d: %v", m.written, plan.Bytes, err)
	}
	return result
}

func TestMeasureTellsABusyOSTFromASlowOne(t *testing.T) {
	m := machine{client: 300, first: map[int]float64{1: 30}, slow: map[int]float64{2: 20, 5: -1}}
	r := m.measure(t, Budget{1 << 30, time.Minute})
	if r.OSTs[1].Write != 100 || r.OSTs[2].Write != 20 || r.OSTs[5].Problem != "closed" || r.OSTs[0].AtLeast || r.Client != (Figure{Rates: Rates{300, 300}}) {
		t.Errorf("got %+v", r)
	}
}

func TestMeasureSaysWhatIsOnlyABound(t *testing.T) {
	if r := (&machine{client: 90}).measure(t, Budget{1 << 30, time.Minute}); !r.OSTs[0].AtLeast || r.Client.AtLeast {
		t.Errorf("behind a slow client: got %+v", r)
	}
	if r := (&machine{client: 5000}).measure(t, Budget{1 << 30, time.Minute}); r.OSTs[0].AtLeast || !r.Client.AtLeast {
		t.Errorf("behind a fast client: got %+v", r)
	}
}

func TestMeasureEndsInTimeThoughOSTsHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		r := (&machine{client: 300, slow: map[int]float64{1: 0, 3: 0}}).measure(t, Budget{1 << 30, 30 * time.Second})
		if time.Since(began) > 30*time.Second || r.OSTs[1].Problem != "it did not answer in time" || r.OSTs[2].Write != 100 || !strings.Contains(r.OSTs[4].Problem, "--max-time") {
			t.Errorf("after %v: got %+v", time.Since(began), r)
		}
	})
}

func TestASmallBudgetSamples(t *testing.T) {
	plan, err := Budget{1 << 30, time.Hour}.Plan(upTo(1000))
	if err != nil || plan.Bytes > 1<<30 || len(plan.OSTs) != 48 || plan.OSTs[47] < 950 {
		t.Errorf("got %+v, %v", plan, err)
	}
	if _, err := (Budget{95 << 20, time.Hour}).Plan(upTo(8)); err == nil || !strings.Contains(err.Error(), "96MiB") {
		t.Errorf("got %v", err)
	}
}

func TestProbeStaysWithinItsBytesAndLeavesNothing(t *testing.T) {
	lustre := layouttest.Install(t)
	file, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	small := test{[]int{3}, leastBytes, time.Minute}
	rates, err := small.run(t.Context(), []*os.File{file})
	data, _ := os.ReadFile(file.Name())
	if written := len(slices.DeleteFunc(data, func(b byte) bool { return b == 0 })); err != nil || rates.Write <= 0 || written > leastBytes || written < leastBytes/2 {
		t.Errorf("wrote %d bytes at %+v: %v", written, rates, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = probeIn(lustre.Path())(ctx, small)
	if left, _ := os.ReadDir(lustre.Path()); err == nil || len(left) > 0 || len(lustre.Calls()) != 1 {
		t.Errorf("once interrupted: left %v after the calls %v: %v", left, lustre.Calls(), err)
	}
}

const siteText = `# Our machine.
version: 1
name: m

# No topology yet.
fabric: {injection: 10GB/s, flat: true}
nodes: nodes.csv

filesystems:
  - name: fs
    ost_bandwidth: 3000MB/s # assumed
    server_bandwidth: 9GB/s # from the vendor
    servers:
      - {name: s1, osts: [0-5]}
    osts:
      - {indices: [0-4], capacity: 1TiB}
      - {indices: [5], bandwidth: 7GB/s}
`

func edit(text string, result Result) (string, error) {
	result.Filesystem = "fs"
	edited, err := Edit(sitefile.Bundle{"site.yaml": []byte(text), "nodes.csv": []byte("name,role\nc1,compute\ns1,server\n")}, &result)
	return string(edited), err
}

func ost(index int, write, read float64) OST {
	return OST{index, Figure{Rates: Rates{write * 1e6, read * 1e6}}}
}

func TestEditChangesOnlyTheFigures(t *testing.T) {
	got, err := edit(siteText, Result{Client: Figure{Rates: Rates{2e9, 2.5e9}},
		OSTs: []OST{ost(0, 480, 700), ost(1, 512.345, 650), ost(2, 101, 0), ost(3, 530, 600), {4, Figure{Problem: "closed"}}}})
	want := strings.NewReplacer(
		"nodes.csv\n", "nodes.csv\nclient_bandwidth: 2500MB/s # measured\n",
		"3000MB/s # assumed\n", "512MB/s # measured\n    ost_read_bandwidth: 650MB/s # measured\n",
		"[0-4], capacity: 1TiB}\n", "[0-1, 3-4], capacity: 1TiB}\n      - {indices: [2], bandwidth: 101MB/s, capacity: 1TiB}\n",
		"7GB/s", "7000MB/s").Replace(siteText)
	if got != want || err != nil {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
}

func TestEditLowersNothingToABound(t *testing.T) {
	bound := Figure{Rates: Rates{1e9, 1e9}, AtLeast: true}
	if got, err := edit(siteText, Result{Client: bound, OSTs: []OST{{0, bound}}}); got != siteText || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestEditLeavesOtherFileSystemsAlone(t *testing.T) {
	text := strings.Replace(siteText, "- name: fs", "- &first\n    name: fs", 1) + "  - {<<: *first, name: home}\n"
	if _, err := edit(text, Result{OSTs: []OST{ost(0, 480, 700)}}); !errors.Is(err, errAnchors) {
		t.Errorf("got %v", err)
	}
}
