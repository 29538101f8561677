package lustre

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// must is for calls that a test needs to work.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestParseTarget(t *testing.T) {
	for name, want := range map[string]Target{
		"scratch-OST000a":                  {"scratch", KindOST, 10},
		"scratch-OST0010_UUID":             {"scratch", KindOST, 16},
		"OST0011":                          {"", KindOST, 17},
		"my-fs-OST03ef-osc-MDT0001":        {"my-fs", KindOST, 1007},
		"HOST0001-MDT0002-mdc-ffff8880053": {"HOST0001", KindMDT, 2},
		"scratch-clilov-ffff":              {},
		"scratch-OST00012":                 {},
		"scratch-OST+001":                  {},
	} {
		if got, ok := ParseTarget(name); got != want || ok != (want != Target{}) {
			t.Errorf("ParseTarget(%q) = %v, %v; want %v", name, got, ok, want)
		}
	}
}

const dfText = `$ lfs df -v
UUID                   1K-blocks        Used   Available Use% Mounted on
OST0000             : inactive device
work-MDT0000_UUID           1000          10         900   1% /my work[MDT:0]
work-OST000a_UUID           4000        1000        2800  27% /my work[OST:10] f
OST000b             : Resource temporarily unavailable
work-OST0010_UUID           4000        1000        2800  27% /my work[OST:16] D
OST0011             : inactive device
work-OST0012_UUID : Transport endpoint is not connected

filesystem_summary:         8000        2000        5600  27% /my work

UUID                       bytes        Used   Available Use% Mounted on
home-OST0001_UUID           1.5T      512.0G      900,0M  34% /home[OST:1] DNf
home-OST0002_UUID           1.5T        1.5T           0 100% /home[OST:2] S
home-OST0003_UUID           1.5T        1.0T        1.0K  66% /home[OST:3] RS
home-OST0004_UUID           1.5T        1.0T        1.0K  66% /home[OST:4] I
home-OST0005_UUID           1.5T        1.0T        1.0K  66% /home[OST:5] Z
`

func TestParseDF(t *testing.T) {
	for name, text := range map[string]string{"LF": dfText, "CRLF": strings.ReplaceAll(dfText, "\n", "\r\n")} {
		var got []string
		for _, row := range must(ParseDF([]byte(text))) {
			got = append(got, fmt.Sprint(row.Filesystem, " ", row.Kind, " ", row.Index, " ", row.Condition(), " ", row.Available, " ", row.Mount))
		}
		equal(t, name, got, []string{
			"work OST 0 inactive 0 /my work",
			"work MDT 0 active 921600 /my work",
			"work OST 10 active 2867200 /my work",
			"work OST 16 degraded 2867200 /my work",
			"work OST 17 inactive 0 /my work",
			"work OST 18 inactive 0 /my work",
			"home OST 1 closed 943718400 /home",
			"home OST 2 full 0 /home",
			"home OST 3 read-only 1024 /home",
			"home OST 4 full 1024 /home",
			"home OST 5 degraded 1024 /home",
		})
	}
}

func TestParseImports(t *testing.T) {
	const joined = `import:
    name: work-OST0002-osc-ffff01
    target: work-OST0002_UUID
    state: IDLE
    connection:
       failover_nids: [ "10.0.0.1@o2ib", "10.0.0.2@o2ib" ]
       current_connection: "10.0.0.2@o2ib"
mgc.MGC10.0.0.9@o2ib.import=
import:
    name: MGC10.0.0.9@o2ib
    state: FULL
osc.work-OST0003-osc-ffff01.import=
import:
    state: EVICTED
       current_connection: <none>
/proc/fs/lustre/osc/work-OST0004-osc-ffff01/import:    current_connection: 10.0.0.3@o2ib
`
	imports := must(ParseImports([]byte(joined)))
	equal(t, "imports", imports, []Import{
		{Target{"work", KindOST, 2}, "IDLE", "10.0.0.2@o2ib", []string{"10.0.0.1@o2ib", "10.0.0.2@o2ib"}},
		{Target{"work", KindOST, 3}, "EVICTED", "", nil},
		{Target{"work", KindOST, 4}, "", "10.0.0.3@o2ib", nil},
	})
	equal(t, "broken", []bool{imports[0].Broken(), imports[1].Broken(), imports[2].Broken()}, []bool{false, true, false})
}

const jobStatsText = `job_stats:
- job_id:          17
  read_bytes:      { samples: 1, unit: bytes, min: 5, max: 5, sum: 5, sumsq: 25, hist: { 8: 1 } }
  write_bytes:     { samples: 1, unit: bytes, min: 7, max: 7, sum:     7 }
  read:            { samples: 1, unit: usecs, min: 9, max: 9, sum: 9, sumsq: 81 }
- job_id:          "my\x20job:\xFF"
  write_bytes:     { samples: 1, unit: bytes, min: 3, max: 3, sum: 3 }
- job_id:          idle.0
  write_bytes:     { samples: 0, unit: bytes, min: 0, max: 0, sum: 0 }
- job_id:          17
  write_bytes:     { samples: 1, unit: bytes, min: 1, max: 1, sum: 1 }
`

func TestParseJobStats(t *testing.T) {
	equal(t, "jobs", must(ParseJobStats(strings.NewReader(jobStatsText))), map[string]Work{
		"17": {Traffic: Traffic{5, 8}, Requests: 3}, "my job:?": {Traffic: Traffic{0, 3}, Requests: 1},
	})
	equal(t, "an empty file", must(ParseJobStats(strings.NewReader(""))), map[string]Work{})
}

const nisText = `nid status alive refs peer rtr max tx min
0@lo up 0 2 0 0 0 0 0
7@gni up 3 1 8 0 64 60 2
7@gni up 3 1 8 0 64 -4 -9
10.0.0.1@o2ib down 3 1 8 0 64 64 2
`

func TestParseLNet(t *testing.T) {
	equal(t, "interfaces", must(ParseInterfaces([]byte(nisText))), []Interface{{"7@gni", true, -4}, {"10.0.0.1@o2ib", false, 64}})
	equal(t, "stats", must(ParseLNetStats([]byte("0 1 2 3 4 5 6 7 8 9 10\n"))), LNetStats{5, 6, 9})
	if credits, found, err := ParseBuffers([]byte("pages count credits min\n0 0 0 0\n")); found || err != nil {
		t.Errorf("ParseBuffers of a node without pools = %d, %v, %v; want none", credits, found, err)
	}
}

func TestParseMounts(t *testing.T) {
	const text = `/dev/sdb /mnt/ost0 lustre ro,svname=work-OST0000 0 0
tank/ost1 /mnt/ost1 lustre ro 0 0
host:/export /lustre nfs rw 0 0
10.0.0.1@o2ib:10.0.0.2@o2ib:/work/projects /my\040work lustre rw 0 0
`
	equal(t, "mounts", ParseMounts([]byte(text)), []Mount{{"work", "/my work", "10.0.0.1@o2ib:10.0.0.2@o2ib"}})
}

func TestParseParams(t *testing.T) {
	params := ParseParams([]byte("version=2.15.8\nobdfilter.a-OST0000.stats=\none 1\n  two = 2\nosp.a.active=1\n"))
	equal(t, "params", params, []Param{{"version", "2.15.8"}, {"obdfilter.a-OST0000.stats", "one 1\n  two = 2"}, {"osp.a.active", "1"}})
	equal(t, "version", ParseVersion([]byte("lustre: 2.7.0\nkernel: patchless\n")), "2.7.0")
}

func TestRefusals(t *testing.T) {
	errorOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"line 1: the second column is \"Inodes\"": errorOf(ParseDF([]byte("UUID Inodes IUsed IFree IUse% Mounted on\n"))),
		"line 2: a-OST0000_UUID: want total":      errorOf(ParseDF([]byte("\na-OST0000_UUID 10 5\n"))),
		`"NaN" is not a size`:                     errorOf(ParseDF([]byte("a-OST0000_UUID NaN 5 5 50% /a[OST:0]\n"))),
		"no line names an OST":                    errorOf(ParseDF(nil)),
		"no import":                               errorOf(ParseImports([]byte("state: FULL\n"))),
		"line 1: want index, status":              errorOf(ParseDevices([]byte("3 UP osc\n"))),
		"line 2: read_bytes has no sum":           errorOf(ParseStats([]byte("snapshot_time 1\nread_bytes 3 samples [bytes]\n"))),
		"not a stats file":                        errorOf(ParseStats(nil)),
		"line 3: write_bytes has no sum":          errorOf(ParseJobStats(strings.NewReader("job_stats:\n- job_id: 1\n  write_bytes: { sum: 12"))),
		"want 11 numbers":                         errorOf(ParseLNetStats([]byte("1 2 3"))),
		`no column "status"`:                      errorOf(ParseInterfaces([]byte("nid refs peer max tx min\n"))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{dfText, jobStatsText, nisText, "a.b.import=\nstate: FULL", "1 UP osc a b 5 1@gni", "a:/b /c lustre rw", "snapshot_time 1\nread 1 samples [usecs] 1 1 1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		rows, _ := ParseDF(text)
		for _, row := range rows {
			if row.Index < 0 || row.Capacity < 0 || row.Available < 0 {
				t.Errorf("ParseDF gave %+v", row)
			}
		}
		jobs, _ := ParseJobStats(strings.NewReader(string(text)))
		for id := range jobs {
			if id != strings.ToValidUTF8(id, "") {
				t.Errorf("the job id %q is not UTF-8", id)
			}
		}
		_, _ = ParseImports(text)
		_, _ = ParseDevices(text)
		_, _ = ParseStats(text)
		_, _ = ParseLNetStats(text)
		_, _ = ParseInterfaces(text)
		_, _, _ = ParseBuffers(text)
		_, _ = ParseForwarding(text)
		ParseParams(text)
		ParseMounts(text)
		ParsePool(text)
		ParseVersion(text)
	})
}
