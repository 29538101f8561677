package importer

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

const (
	devices = "0 UP mgc MGC10.9.0.1@o2ib1 u 4\n1 UP mdc fs-MDT0000-mdc-ffff u 4 10.9.0.1@o2ib1\n2 UP osc fs-OST0000-osc-ffff u 4 10.9.0.2@o2ib1\n"
	space   = "fs-OST0000_UUID 1000 400 600 40% /fs[OST:0]\n"
	cables  = `Switch 4 "S-1" # "MF0;left:X/U1" lid 1
[1] "H-a"[1](a) # "n1 mlx5_0" lid 5 4xEDR
[2] "S-3"[1] # "MF0;top:X/U1" lid 3 4xEDR
[3] "S-3"[2] # "MF0;top:X/U1" lid 3 4xEDR
[4] "H-d"[1](d) # "Mellanox Technologies Aggregation Node" lid 9 4xEDR
Switch 4 "S-2" # "Model # 7" lid 2
[1] "H-b"[1](b) # "n2.example.org mlx5_0" lid 6 4xEDR
[2] "H-c"[1](c) # "n1 mlx5_1" lid 7 4xEDR
[3] "S-3"[3] # "MF0;top:X/U1" lid 3 2xHDR
Switch 4 "S-3" # "MF0;top:X/U1" lid 3
[1] "S-1"[2] # "MF0;left:X/U1" lid 1 4xEDR
[2] "S-1"[3] # "MF0;left:X/U1" lid 1 4xEDR
[3] "S-2"[3] # "Model # 7" lid 2 2xHDR
`
	topologies = `- topology: other
  block: {blocks: [{block: b1, nodes: n1}, {block: b2, nodes: n2}]}
- topology: real
  cluster_default: true
  torus3d: {toruses: [{name: pod, dims: {x: 2, y: 2, z: 1}, nodes: "n[1-3]"}]}
`
)

func importTexts(options Options, texts ...string) (*Result, error) {
	var inputs []Input
	for i, text := range texts {
		inputs = append(inputs, Input{Name: fmt.Sprint("file", i+1), Data: []byte(text)})
	}
	return Import(inputs, options)
}

func complete(t *testing.T, result *Result, err error) (*site.Site, *site.State) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	} else if result.Site == nil {
		t.Fatalf("the site is a draft that needs %q", result.Needs)
	}
	state, err := sitefile.ParseState(result.Site, "state.yaml", result.Files["state.yaml"])
	if err != nil {
		t.Fatal(err)
	}
	return result.Site, state
}

func TestEveryFormOfRoutesGivesTheSameTable(t *testing.T) {
	const want = "net,priority,routers,clients\no2ib1,0,router-10.1.0.[1-2],c[1-2]\no2ib1,5,router-10.1.0.9,c[1-2]\n"
	for name, text := range map[string]string{
		"routes.conf": "# clients\r\no2ib1 1 10.1.0.[1-2]@tcp0\r\no2ib1 10.1.0.9@tcp:5\r\n",
		"modprobe, for both sides": "options ko2iblnd peer_credits=8\noptions lnet networks=tcp(eth0) routes=\"[o2ib1] 1 10.1.0.1@tcp 10.1.0.2@tcp # best; \\\n" +
			"  o2ib1 10.1.0.9@tcp:5; tcp 10.9.0.[101-103]@o2ib1\"\n",
		"export": "net:\n    - net type: tcp\nroute:\n    - net: o2ib1\n      gateway: 10.1.0.[1-2]@tcp\n      priority: 0\nglobal:\n    discovery: 1\n" +
			"route:\n-     net: o2ib1\n      gateway: \"10.1.0.9@tcp\"\n      priority: 5\n",
		"modprobe, with other lines": "# options lnet routes=\"o2ib1 10.1.0.7@tcp\"\nremove lnet /bin/true\noptions ksocklnd routes=1\noptions lnet routes=\"o2ib1 10.1.0.8@tcp\"\n" +
			"options\tlnet ip2nets=\"tcp(eth0) 10.1.*.* # routes=none; \\\n o2ib1 10.9.0.*\" \"routes=o2ib[1] [10.1.0.1@tcp,10.1.0.2@tcp]; o2ib1 10.1.0.9@tcp:5\" # it's new\n",
		"an option of several lines": "routes=o2ib1 10.1.0.[1-2]@tcp\no2ib1 10.1.0.9@tcp:5\n",
		"one priority for an entry":  "o2ib1 10.1.0.1@tcp:3 10.1.0.2@tcp\no2ib1 10.1.0.9@tcp:5\n",
		"lnet_routes.conf":           "# storage\no2ib1: { gateway: 10.1.0.[1-2]@tcp0 } # best\no2ib1: { gateway: 10.1.0.9@tcp priority: 5 hop: 1 }\n",
		"lnet.conf": "route: # storage\n  - {net: o2ib1, gateway: '10.1.0.[1,2]@tcp', priority: -1}\n  -\n    net: o2ib1 # spare\n    gateway: 10.1.0.9@tcp\n    priority: 5 # last\n" +
			"ip2nets:\n  - net-spec: tcp\n    ip-range:\n      0: 10.1.*.*\n",
		"the kernel's": "Routing disabled\nnet hops priority state router\no2ib1 -1 0 up 10.1.0.1@tcp\no2ib1 -1 0 down 10.1.0.2@tcp\no2ib1 1 5 up 10.1.0.9@tcp\n",
		"show_route":   "net o2ib1 hops 1 gw 10.1.0.1@tcp up pri 0\nnet o2ib1 hops 1 gw 10.1.0.2@tcp up pri 0\nnet o2ib1 hops 4294967295 gw 10.1.0.9@tcp up pri 5\n",
	} {
		t.Run(name, func(t *testing.T) {
			result, err := importTexts(Options{Nodes: "c[1-2]"}, text, devices)
			s, _ := complete(t, result, err)
			if got := string(sitefile.MarshalRoutes(s, s.Routes)); got != want || len(s.Routers) != 3 {
				t.Errorf("got %d routers and\n%swant 3 and\n%s", len(s.Routers), got, want)
			}
		})
	}
}

func TestFabrics(t *testing.T) {
	for name, tt := range map[string]struct {
		options Options
		texts   []string
		want    []string // parts of site.yaml and nodes.csv
	}{
		"cables add up": {texts: []string{cables}, want: []string{"injection: 12500MB/s\n", "{switches: left, uplinks: top, bandwidth: 25000MB/s}\n",
			"{switches: S-2, uplinks: top, bandwidth: 12500MB/s}\n", "{switches: top, uplinks: unplaced,", "nids\nn1,compute,left,\nn2,compute,S-2,\nserver-"}},
		"another adapter": {Options{Adapter: "mlx5_1"}, []string{cables}, []string{"n1,compute,S-2"}},
		"scontrol": {texts: []string{"SwitchName=top Level=1 Nodes=n[1-3] Switches=s[1-2]\nswitchname=s1 NODES=n[1-2] # two\nSwitchName=s2 Nodes=n3\n"},
			want: []string{"{switches: s1, uplinks: top, bandwidth: 25000MB/s} # assumed", "n3,compute,s2"}},
		"a leaf without hosts is no top": {texts: []string{"SwitchName=top Switches=s[1-3]\nSwitchName=s1 Nodes=n1\nSwitchName=s2 Nodes=n2\n"},
			want: []string{"{switches: top, uplinks: unplaced,", "names only as children (s3)"}},
		"Slurm's grammar": {texts: []string{"# a path: \\\nSwitchName = top Switches = \"s1, s2\" LinkSpeed+=1\nSwitchName=s1 \\ # first\n  Nodes =n[1-2]\nSwitchName=s2 Switches= Nodes=n3\nInclude /etc/slurm/more.conf\n"},
			want: []string{"{switches: s1, uplinks: top,", "n2,compute,s1", "n3,compute,s2", `needs the file "/etc/slurm/more.conf"`}},
		"any name for a switch": {texts: []string{"SwitchName=a:1 Nodes=n1\nSwitchName=a/1 Nodes=n2\nSwitchName=a_1 Nodes=n3\nSwitchName=/top\\#1 Switches=a:[1],a/1,a_1\n"},
			want: []string{"n1,compute,a_1,", "n2,compute,a_1_2,", "n3,compute,a_1_3,", "{switches: a_1_2, uplinks: _top_1,"}},
		"blocks":        {Options{Topology: "other"}, []string{topologies}, []string{"{switches: b2, uplinks: core,", "n2,compute,b2"}},
		"Slurm's torus": {texts: []string{topologies}, want: []string{"{axis: y, size: 2, wrap: true", "n2,compute,1,0,0", "n3,compute,0,1,0"}},
		"a mesh with given links": {Options{Shape: "mesh", Bandwidths: map[string]float64{"link": 1e9}},
			[]string{"nid cname type x y z\n0 c0-0c0s0n0 service 0 0 0\n7 c0-0c0s1n3 compute 0 0 2\n", "0:lnet\n"},
			[]string{"{axis: z, size: 3, wrap: false, bandwidth: 1000MB/s}\n", "nid00000,router,0,0,0", "{names: nid00000, nets: [o2ib1]"}},
		"names from hosts": {texts: []string{"SwitchName=s1 Nodes=n1,oss1,mds\n", "10.9.0.2 oss1-ib0.example.org\n10.9.0.1\tmds# and the MGS\n10.9.0.3 # spare\n"},
			want: []string{"oss1,server,s1,10.9.0.2@o2ib1", "{name: oss1, osts: [0]}"}},
	} {
		result, err := importTexts(tt.options, append(tt.texts, devices)...)
		if err != nil {
			t.Fatal(name, err)
		}
		got := string(result.Files["site.yaml"]) + string(result.Files["nodes.csv"])
		for _, part := range tt.want {
			if !strings.Contains(got, part) {
				t.Errorf("%s: no %q in\n%s", name, part, got)
			}
		}
		if draft := name == "Slurm's torus"; draft != (result.Site == nil) { // nothing says where its servers are
			t.Errorf("%s: the site needs %q", name, result.Needs)
		}
	}
}

func TestOSTIndicesAreHexadecimalAndMayHaveGaps(t *testing.T) {
	for _, inactive := range []string{"OST0011 : inactive device", "fs-OST0011_UUID: inactive device"} {
		result, err := importTexts(Options{Nodes: "c1"},
			"fs-OST000a_UUID 1000 400 600 40% /fs[OST:10] f\nfs-OST0010_UUID 1000 400 600 40% /fs[OST:16] D\n"+inactive+"\n")
		s, state := complete(t, result, err)
		var got []string
		for id, ost := range s.OSTs {
			got = append(got, fmt.Sprint(ost.Index, " ", state.OSTs[id].Status, " ", state.OSTs[id].Free))
		}
		if want := []string{"10 active 614400", "16 degraded 614400", "17 inactive -1"}; !slices.Equal(got, want) || len(s.Filesystems) != 1 {
			t.Errorf("got %q in %d file systems, want %q in one", got, len(s.Filesystems), want)
		}
	}
}

func TestAnInactiveOSTStaysSoInAnyOrderOfFiles(t *testing.T) {
	const list = "0: fs-OST0000_UUID INACTIVE\n"
	for _, texts := range [][]string{{devices, list}, {list, devices}} {
		result, err := importTexts(Options{Nodes: "c1"}, texts...)
		if _, state := complete(t, result, err); state.OSTs[0].Status != site.OSTInactive {
			t.Errorf("%q make the OST %s", texts, state.OSTs[0].Status)
		}
	}
}

func TestARangeOfNets(t *testing.T) {
	result, err := importTexts(Options{Nodes: "c1"}, `options lnet routes="o2ib[0-1] 10.1.0.1@tcp; o2ib[2-6/4] 10.1.0.2@tcp"`, devices)
	s, _ := complete(t, result, err)
	const want = "net,priority,routers,clients\no2ib,0,router-10.1.0.1,c1\no2ib1,0,router-10.1.0.1,c1\no2ib2,0,router-10.1.0.2,c1\no2ib6,0,router-10.1.0.2,c1\n"
	if got := string(sitefile.MarshalRoutes(s, s.Routes)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestOSTsThatDFLeavesOut(t *testing.T) {
	var list string
	for index := range 4 {
		list += fmt.Sprintf("%d: fs-OST%04x_UUID ACTIVE\n", index, index)
	}
	const two, summary = space + "fs-OST0002_UUID 1000 400 600 40% /fs[OST:2]\n", "filesystem_summary: 2000 800 1200 40% /fs\n"
	for name, tt := range map[string]struct {
		texts    []string
		inactive []int
	}{
		"a whole listing":       {[]string{two + summary, list}, []int{1, 3}},
		"in the other order":    {[]string{list, two + summary}, []int{1, 3}},
		"one that is cut short": {[]string{list, two}, []int{1}},
		"one with rows removed": {[]string{list, two + strings.Replace(summary, "2000", "4000", 1)}, nil},
		"that of a pool":        {[]string{list, two + summary, "Pool: fs.flash\nfs-OST0000_UUID\nfs-OST0002_UUID\n"}, nil},
		"another file system's": {[]string{list, strings.ReplaceAll(two+summary, "fs", "home")}, nil},
	} {
		result, err := importTexts(Options{Nodes: "c1"}, tt.texts...)
		s, state := complete(t, result, err)
		var got []int
		for id, ost := range s.OSTs {
			if state.OSTs[id].Status == site.OSTInactive {
				got = append(got, ost.Index)
			}
		}
		if !slices.Equal(got, tt.inactive) {
			t.Errorf("%s: OSTs %v are inactive, want %v", name, got, tt.inactive)
		}
	}
}

func TestTheUnitsOfDF(t *testing.T) {
	rows := func(count int, used, total string) (text string) {
		for index := range count {
			text += fmt.Sprintf("fs-OST%04x_UUID 100.0T %s 90.0T 10%% /fs[OST:%d]\n", index, used, index)
		}
		return text + "filesystem_summary: " + total + " 1.0T 1.0T 10% /fs\n"
	}
	for name, tt := range map[string]struct {
		text    string
		free    int64
		guessed bool
	}{
		"a small k":            {rows(2, "870.4k", "200.0T"), 90e12, false},
		"a capital K":          {rows(2, "870.4K", "200.0T"), 90 << 40, false},
		"a figure past 1,000":  {rows(2, "1010.4G", "200.0T"), 90 << 40, false},
		"the command":          {"$ lfs df -H /fs\n" + rows(2, "1.0T", "200.0T"), 90e12, false},
		"a sum in thousands":   {rows(100, "1.0T", "10.0P"), 90e12, false},
		"a sum in powers of 2": {rows(100, "1.0T", "9.8P"), 90 << 40, false},
		"no sign":              {rows(2, "1.0T", "200.0T"), 90 << 40, true},
	} {
		result, err := importTexts(Options{Nodes: "c1"}, tt.text)
		_, state := complete(t, result, err)
		if guessed := strings.Contains(fmt.Sprint(result.Assumed), "-H"); state.OSTs[0].Free != tt.free || guessed != tt.guessed {
			t.Errorf("%s: %d bytes are free, want %d; it is assumed that %q", name, state.OSTs[0].Free, tt.free, result.Assumed)
		}
	}
}

func TestAFileOfNoUseIsNamedAndSkipped(t *testing.T) {
	for text, want := range map[string]string{
		"Dear colleague,\n":                      "no line in it is like",
		"":                                       "the file is empty",
		"# route:\n#   - net: tcp\n":             "only comments",
		"\x7fELF\x00":                            "not text",
		"options lnet networks=\"o2ib0(ib0)\"\n": "it holds no routes",
		"options lnet ip2nets=\"tcp 10.1.[1-2].*\"\n": "it holds no routes",
		"options ko2iblnd peer_credits=32\n":          "it holds no routes",
		"o2ib0(ib0) 10.1.[1-2].*\n":                   "holds no routes",
		"ip2nets:\n  - net-spec: tcp\n":               "it holds no routes",
	} {
		result, err := importTexts(Options{Nodes: "c1"}, devices, text)
		complete(t, result, err)
		if len(result.Skipped) != 1 || !strings.HasPrefix(result.Skipped[0], "file2: ") || !strings.Contains(result.Skipped[0], want) {
			t.Errorf("%q: skipped %q, want file2 for %q", text, result.Skipped, want)
		}
	}
	if _, err := importTexts(Options{Nodes: "c1"}, devices, "o2ib1 10.1.0.1@tcp\no2ib2\n"); err == nil {
		t.Error("a file with a faulty route was skipped")
	}
}

func TestDiscoverOnAServer(t *testing.T) {
	result, err := Discover(t.Context(), client(map[string]string{"lctl dl -t": devices, "lctl list_nids": "10.9.0.2@o2ib1\n"}), "oss1", Options{Nodes: "c1"})
	if s, _ := complete(t, result, err); s.Servers[0].Name != "oss1" {
		t.Errorf("got\n%s", result.Files["site.yaml"])
	}
}

func TestDiscoverReadsRoutesThatAnExportLeavesOut(t *testing.T) {
	result, err := Discover(t.Context(), client(map[string]string{
		"lctl dl -t": devices, "lfs df -v": space, "lnetctl export": "net:\n- net type: tcp\n",
		"lctl get_param -n routes": "Routing disabled\nnet hops priority state router\no2ib1 1 0 up 10.1.0.1@tcp\n",
	}), "cn2", Options{})
	if s, _ := complete(t, result, err); len(s.Routers) != 1 {
		t.Errorf("got\n%s", result.Files["site.yaml"])
	}
}

func TestAMisspeltAdapterIsRefused(t *testing.T) {
	if _, err := importTexts(Options{Adapter: "mlx5-1"}, cables); err == nil || !strings.Contains(err.Error(), `did you mean "mlx5_1"?`) {
		t.Errorf("got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                                                  "file1: the file is empty",
		"SwitchName=a Nodes=n1\nSwitchName=\n":              "file1:2: the line gives no SwitchName",
		"Dear colleague,\n":                                 "file1: no line in it is like",
		"statistics:\n  errors: 0\n":                        "file1: this is one node's LNet state",
		"3 4\nnid00001 0 0 0 0\n":                           "promises 3 nodes and 1 follow",
		"0 c0-0c0s0n0 service 0 0 0\n1 c0-0c0\n":            "file1:2: the row has 2 fields",
		"o2ib1 1 [1-3]@gni\no2ib2 1 [9-3]@gni\n":            "file1:2: the range 9-3",
		"o2ib1 10.*.*.1@tcp 10.1.*.*@tcp 1.[1-9].*.*@tcp\n": "the limits",
		"SwitchName=s Nodes=n[1-9999999]\n":                 "file1:1: host list",
		"SwitchName=s Nodes=n1, n2\n":                       "file1:1: \"n2\" is no KEY=VALUE",
		`SwitchName="s Nodes=n1"`:                           "file1:1: the name \"s Nodes=n1\" takes in the next key",
		"SwitchName=s Nodes=$(reboot)\n":                    "file1:1: the name",
		cables[:strings.Index(cables, `Switch 4 "S-3"`)]:    "has no record; copy the whole file",
	} {
		if _, err := importTexts(Options{}, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func client(outputs map[string]string) lustre.Runner {
	return lustre.RunnerFunc(func(_ context.Context, tool string, args ...string) (lustre.Output, error) {
		if text, ok := outputs[tool+" "+strings.Join(args, " ")]; ok {
			return lustre.Output{Stdout: []byte(text)}, nil
		}
		return lustre.Output{}, fs.ErrNotExist
	})
}

func TestDiscoverAsAnOrdinaryUser(t *testing.T) {
	layout := []job.Component{{End: 1 << 20, StripeSize: 1 << 20, OnMDT: true}, {End: 1 << 30, Pool: "flash"}, {End: -1, StripeCount: -1, StripeSize: 4 << 20, ExtensionSize: 1 << 30}}
	result, err := Discover(t.Context(), client(map[string]string{
		"lfs df -v": space, "lctl get_param osc.*.ost_conn_uuid": "osc.fs-OST0000-osc-ffff8a1b2c3d4000.ost_conn_uuid=10.9.0.2@o2ib1\n",
	}), "login1", Options{Layouts: map[string][]job.Component{"fs": layout}})
	s, _ := complete(t, result, err)
	want := []site.Component{{End: 1 << 20, OnMDT: true}, {End: 1 << 30, StripeCount: 1, StripeSize: 1 << 20, Pool: "flash"},
		{End: -1, StripeCount: -1, StripeSize: 4 << 20, ExtensionSize: 1 << 30}}
	if !slices.Equal(s.Filesystems[0].Layout, want) || s.Servers[s.OSTs[0].Server].Name != "server-10.9.0.2" {
		t.Errorf("got\n%s", result.Files["site.yaml"])
	}
}

func TestDiscover(t *testing.T) {
	result, err := Discover(t.Context(), client(map[string]string{
		"lctl dl -t": devices, "lfs df -v": space, "lctl list_nids": "10.9.1.2@o2ib1\n", "lctl get_param -n version": "2.15.8\n",
		"lfs pool_list fs": "Pools from fs:\nfs.flash\n", "lfs pool_list fs.flash": "Pool: fs.flash\nfs-OST0000_UUID\n",
		"getent hosts 10.9.0.1 10.9.0.2": "10.9.0.2 oss1\n", "sinfo -h -o %N": "cn[1-4]\n",
	}), "cn2.example.org", Options{})
	s, state := complete(t, result, err)
	if s.Fabric.Kind() != "flat" || len(s.Nodes) != 6 || s.Nodes[0].Name != "cn2" || s.Nodes[0].NIDs[0] != "10.9.1.2@o2ib1" ||
		s.Servers[0].Name != "oss1" || s.ClientVersion != "2.15.8" || len(s.Filesystems[0].Pools["flash"]) != 1 || state.OSTs[0].Free != 600<<10 {
		t.Errorf("got\n%s%s", result.Files["site.yaml"], result.Files["nodes.csv"])
	}
	if !strings.Contains(strings.Join(result.Needs, "\n"), "run this as root") {
		t.Errorf("the needs %q do not mention that lnetctl failed", result.Needs)
	}
	if _, err := Discover(t.Context(), client(nil), "laptop", Options{}); err == nil || !strings.Contains(err.Error(), "no Lustre file system mounted") {
		t.Errorf("without Lustre: got %v", err)
	}
}

func FuzzImport(f *testing.F) {
	topology, err := os.ReadFile("../../../examples/raw/topology.conf")
	if err != nil {
		f.Fatal(err)
	}
	for _, text := range []string{cables, topologies, space, string(topology), "o2ib1 1 [0,7]@gni:3", `options lnet routes="o2ib[0-1] 1@gni"`, "tcp: { gateway: 1@gni }",
		"2 4\nnid00001 0 0 0 0\nnid00000 1 0 0 0\n",
		"slot=1,cage=0,x_coord=0,y_coord=0,z_coord=1,processor_type='compute',processor_id=4", "route:\n- net: o2ib1\n  gateway: 1@gni\npeer:\n- primary nid: 1@gni\n"} {
		f.Add(text, devices)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		result, err := importTexts(Options{}, first, second)
		if err == nil && result.Site == nil && len(result.Needs) == 0 {
			t.Error("the site is a draft, and nothing says why")
		}
	})
}
