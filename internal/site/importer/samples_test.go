package importer

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/textfile"
)

func sample(t *testing.T, name string) Input {
	t.Helper()
	data, err := textfile.Read(testenv.Shared(t, "samples", name))
	if err != nil {
		t.Fatal(err)
	}
	return Input{Name: name, Data: data}
}

func importSamples(t *testing.T, options Options, names string) (*site.Site, *site.State) {
	t.Helper()
	var inputs []Input
	for name := range strings.FieldsSeq(names) {
		inputs = append(inputs, sample(t, name))
	}
	result, err := Import(inputs, options)
	return complete(t, result, err)
}

func TestRealMachines(t *testing.T) {
	const lab, edison = "lustre/2.17.0/", "lustre/public/edison/"
	for names, want := range map[string]string{
		"theta/xtdb2proc.txt.gz theta/routes.conf theta/osc-current-connection.txt":                                                  "dragonfly[12 6 16] compute 4392, routers 30, OSTs 56, active 56",
		"coordinates/edison.node_classes coordinates/edison.xtdb2proc.gz " + edison + "lctl-dl-t.txt.gz " + edison + "lfs-df.txt.gz": "dragonfly[16 6 16] compute 5568, routers 32, OSTs 332, active 332",
		"slurm-topology/dgx-ndr.ibnetdiscover.gz " + lab + "lfs-df-v.degraded.txt":                                                   "tree[41] compute 121, routers 0, OSTs 6, active 5",
		"slurm-topology/x5.ibnetdiscover.gz " + lab + "lfs-osts.inactive.txt":                                                        "tree[12] compute 89, routers 0, OSTs 6, active 5",
		"slurm-topology/x5.topology.conf slurm-topology/x5.ibnetdiscover.gz lustre/public/lumi/lfs-df-h.txt":                         "tree[12] compute 89, routers 0, OSTs 4, active 4",
		"slurm-topology/x5.topology.conf " + lab + "osc-ost-server-uuid.ost-down.txt":                                                "tree[12] compute 89, routers 0, OSTs 6, active 5",
		"slurm-topology/abacus.topology.conf " + lab + "osc-import.txt " + lab + "lnetctl-export-backup.client.txt":                  "tree[6] compute 13, routers 2, OSTs 6, active 6",
		"slurm-topology/spartan-scontrol-show-topology.txt " + lab + "lfs-df-v.inactive.txt":                                         "tree[6] compute 87, routers 0, OSTs 6, active 5",
		"slurm-topology/manual-example.topology.yaml lustre/public/hpe-2.10.1/osc-import":                                            "tree[4] compute 4, routers 0, OSTs 1, active 1",
	} {
		s, state := importSamples(t, Options{}, names)
		var sizes []int
		for _, axis := range s.Fabric.Axes() {
			sizes = append(sizes, axis.Size)
		}
		compute := slices.DeleteFunc(slices.Clone(s.Nodes), func(n site.Node) bool { return n.Role != site.RoleCompute })
		active := slices.DeleteFunc(state.OSTs, func(o site.OSTState) bool { return o.Status != site.OSTActive })
		if got := fmt.Sprintf("%s%v compute %d, routers %d, OSTs %d, active %d", s.Fabric.Kind(), sizes, len(compute), len(s.Routers), len(s.OSTs), len(active)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", names, got, want)
		}
	}
}

func TestRealMapsWithoutStorage(t *testing.T) {
	for name, tt := range map[string]struct {
		compute, service int
		fabric           string
	}{
		"hopper_nodemap.txt.gz":   {6384, 144, "{axis: y, size: 8,"},
		"franklin_nodemap.txt.gz": {9592, 100, "{axis: y, size: 24,"},
		"cori.xtdb2proc.gz":       {12076, 512, "groups: 34"},
	} {
		result, err := Import([]Input{sample(t, "coordinates/"+name)}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		nodes := string(result.Files["nodes.csv"])
		compute, service := strings.Count(nodes, ",compute,"), strings.Count(nodes, ",service,")
		if compute != tt.compute || service != tt.service || !strings.Contains(string(result.Files["site.yaml"]), tt.fabric) || result.Site != nil {
			t.Errorf("%s: %d compute and %d service nodes, want %+v, in a draft:\n%s", name, compute, service, tt, result.Files["site.yaml"])
		}
	}
}

func TestTitansMapGivesItsCoordinates(t *testing.T) {
	want, err := sitefile.Load(testenv.Shared(t, "sites", "titan"))
	if err != nil {
		t.Fatal(err)
	}
	// One OST behind one router completes the site.
	result, err := Import([]Input{sample(t, "coordinates/titan.map.gz"), sample(t, "coordinates/titan-service.xtprocadmin"),
		{Name: "devices", Data: []byte(devices)}, {Name: "routes", Data: []byte("o2ib1 4084@gni")}}, Options{})
	got, _ := complete(t, result, err)
	if !slices.Equal(got.Fabric.Axes(), want.Fabric.Axes()) || len(got.Nodes) != len(want.Nodes) {
		t.Fatalf("got %d nodes on %v, want %d on %v", len(got.Nodes), got.Fabric.Axes(), len(want.Nodes), want.Fabric.Axes())
	}
	for i, node := range want.Nodes {
		if n := got.Nodes[i]; n.Name != node.Name || n.Place != node.Place || (n.Role == site.RoleCompute) != (node.Role == site.RoleCompute) {
			t.Fatalf("got %+v, want %+v", n, node)
		}
	}
}

// Theta's own table of OSTs and routers is not an input, so it checks the import independently.
func TestThetasOSTsHaveTheirRouters(t *testing.T) {
	s, state := importSamples(t, Options{}, "theta/osc-current-connection.txt theta/routes.conf theta/xtdb2proc.txt.gz")
	client, _ := s.Node("nid00001")
	var got []string
	for _, ost := range s.OSTs {
		var routers []string
		for _, id := range state.Gateways(nil, client, ost.Server) {
			routers = append(routers, strings.TrimSuffix(s.Nodes[s.Routers[id].Node].NIDs[0], "@gni"))
		}
		got = append(got, fmt.Sprintf("OST%04x", ost.Index), s.Nets[s.Servers[ost.Server].Net].Name, strings.Join(routers, ","))
	}
	if want := strings.Fields(string(sample(t, "theta/ost2lnet.txt").Data)); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestEverySampleIsReadOrRefusedWithAReason(t *testing.T) {
	root := testenv.Shared(t, "samples")
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, _ := filepath.Rel(root, path)
		err = newMachine(Options{}).read(sample(t, name))
		reasons := []string{": this is ", ": no line in it is like", ": the file is empty"}
		if err != nil && !slices.ContainsFunc(reasons, func(reason string) bool { return strings.HasPrefix(err.Error(), name+reason) }) {
			t.Errorf("recognised, but not read: %v", err)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
