package fabric

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"ostler.example/ostler/internal/textfile"
)

func parse(text string) (Fabric, error) {
	var c Config
	if err := textfile.DecodeYAML("site.yaml", []byte("injection: 1GB/s\n"+text), &c); err != nil {
		return nil, err
	}
	return New(c)
}

func build(t testing.TB, text string) Fabric {
	t.Helper()
	f, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func torusOf(wrap bool, sizes ...int) string {
	text := "torus:\n"
	for i, size := range sizes {
		text += fmt.Sprintf("  - {axis: %c, size: %d, wrap: %t, bandwidth: 2GB/s}\n", "xyzw"[i], size, wrap)
	}
	return text
}

const (
	twoSpines = "tree:\n  - {switches: 'leaf[1-3]', uplinks: 'spine[1-2]', bandwidth: 1GB/s}\n"
	aries     = "dragonfly: {groups: 3, chassis: 2, slots: 3, global_links: 2, slot_bandwidth: 1GB/s, chassis_bandwidth: 3GB/s, global_bandwidth: 4GB/s}\n"
	slingshot = "dragonfly: {groups: 3, slots: 2, slot_bandwidth: 1GB/s, global_bandwidth: 4GB/s}\n"
	uneven    = "dragonfly: {groups: 4, chassis: 2, slots: 3, slot_bandwidth: 1GB/s, chassis_bandwidth: 3GB/s, global_bandwidth: 4GB/s,\n" +
		"  small_groups: [{groups: [1, 3], slots: 2}], bundles: [{between: [0-2], links: 7}, {between: [3], and: [0], links: 0}]}\n"
)

// changed adds keys to a dragonfly.
func changed(dragonfly, keys string) string { return strings.Replace(dragonfly, "{", "{"+keys+", ", 1) }

func TestAdaptiveRoutingPoolsTheCables(t *testing.T) {
	f := build(t, changed(uneven, "routing: adaptive")+"links: [{at: [1, 0, 0], direction: '1,0,1', down: true}]")
	for _, tt := range []struct {
		at, direction string
		want          float64
	}{
		{"0,1,2", "group-out", 14 * 4e9}, {"1,0,0", "group-in", 15 * 4e9}, {"3,0,0", "group-in", 2 * 4e9}, {"3,0,0", "out", 4e9}, {"3,0,1", "in", 8e9},
	} {
		link, err := FindLink(f, strings.Split(tt.at, ","), tt.direction)
		if err != nil || f.Bandwidth(link) != tt.want {
			t.Errorf("%s at %s has %g, %v; want %g", tt.direction, tt.at, f.Bandwidth(link), err, tt.want)
		}
	}
	for link := range Link(f.Links()) {
		from, _ := f.Ends(link)
		if found, err := FindLink(f, Address(f, from), f.Direction(link)); found != link || err != nil {
			t.Errorf("link %d is found as %d, %v", link, found, err)
		}
	}
	if _, err := Find(f, []string{"1", "0", "2"}); err == nil || !strings.Contains(err.Error(), "slot=2 is outside 0-1 in group 1") {
		t.Errorf("a switch that a small group lacks: %v", err)
	}
}

func TestPaths(t *testing.T) {
	for name, tt := range map[string]struct{ fabric, from, to, want string }{
		"same place":        {torusOf(true, 4, 4), "1,1", "1,1", ""},
		"axis by axis":      {torusOf(true, 5, 5), "1,1", "0,2", "(1,1)x- (0,1)y+"},
		"in a given order":  {torusOf(true, 5, 5) + "order: [x+, y+, x-, y-]", "1,1", "0,2", "(1,1)y+ (1,2)x-"},
		"round the wrap":    {torusOf(true, 5), "0", "3", "(0)x- (4)x-"},
		"a tie goes up":     {torusOf(true, 4), "3", "1", "(3)x+ (0)x+"},
		"a mesh has edges":  {torusOf(false, 4), "0", "3", "(0)x+ (1)x+ (2)x+"},
		"round a dead link": {torusOf(false, 2, 2) + "links: [{at: [0, 0], direction: x+, down: true}]", "0,0", "1,0", "(0,0)y+ (0,1)x+ (1,1)y-"},
		"no needless loop":  {torusOf(false, 2, 2) + "links: [{at: [0, 0], direction: x+, down: true}]", "0,0", "1,1", "(0,0)y+ (0,1)x+"},
		"over both spines":  {twoSpines, "leaf1", "leaf2", "leaf1spine1/0.5 leaf1spine2/0.5 spine1leaf2/0.5 spine2leaf2/0.5"},
		"by bandwidth": {twoSpines + "links: [{at: leaf1, direction: spine2, bandwidth: 3GB/s}]", "leaf1", "leaf2",
			"leaf1spine1/0.25 leaf1spine2/0.75 spine1leaf2/0.25 spine2leaf2/0.75"},
		"a spine's link is down":   {twoSpines + "links: [{at: spine1, direction: leaf2, down: true}]", "leaf1", "leaf2", "leaf1spine2 spine2leaf2"},
		"within a chassis":         {aries, "1,0,0", "1,0,2", "(1,0,0)(1,0,2)"},
		"within a group":           {aries, "0,0,0", "0,1,2", "(0,0,0)(0,0,2)/0.5 (0,0,0)(0,1,0)/0.5 (0,0,2)(0,1,2)/0.5 (0,1,0)(0,1,2)/0.5"},
		"between groups":           {slingshot, "0,0,1", "1,0,1", "(0,0,1)(0,0,0) (0,0,0)(1,0,0) (1,0,0)(1,0,1)"},
		"adaptive, within a group": {changed(slingshot, "routing: adaptive"), "1,0,0", "1,0,1", "(1,0,0)out (1,0,1)in"},
		"adaptive, between groups": {changed(slingshot, "routing: adaptive"), "0,0,1", "1,0,1", "(0,0,1)out (0,0,0)group-out (1,0,0)group-in (1,0,1)in"},
		"a wider bundle": {changed(slingshot, "bundles: [{between: [0-1], links: 2}]"), "0,0,1", "1,0,1",
			"(0,0,1)(0,0,0)/0.5 (0,0,0)(1,0,0)/0.5 (0,0,1)(1,0,1)/0.5 (1,0,0)(1,0,1)/0.5"},
		"through a third group": {slingshot + "links: [{at: [0, 0, 0], direction: '1,0,0', down: true}]", "0,0,1", "1,0,1",
			"(0,0,1)(2,0,0) (2,0,0)(2,0,1) (2,0,1)(1,0,1)"},
	} {
		f := build(t, tt.fabric)
		from, errFrom := Find(f, strings.Split(tt.from, ","))
		to, errTo := Find(f, strings.Split(tt.to, ","))
		if errFrom != nil || errTo != nil {
			t.Fatal(name, errFrom, errTo)
		}
		var words []string
		for _, hop := range f.Path(nil, from, to) {
			sender, _ := f.Ends(hop.Link)
			words = append(words, strings.TrimSuffix(fmt.Sprint(f.PlaceName(sender), f.Direction(hop.Link), "/", hop.Share), "/1"))
		}
		if got := strings.Join(words, " "); got != tt.want {
			t.Errorf("%s: Path(%s, %s) = %s, want %s", name, tt.from, tt.to, got, tt.want)
		}
	}
}

// checkFlows checks that between every two places all bytes arrive, over live links that are listed once.
func checkFlows(t *testing.T, f Fabric) {
	t.Helper()
	for from := range Place(f.Places()) {
		for to := range Place(f.Places()) {
			balance, seen, length := make([]float64, f.Places()), map[Link]bool{}, 0.0
			balance[from]++
			balance[to]--
			for _, hop := range f.Path([]Hop{{}}, from, to)[1:] {
				if seen[hop.Link] || f.Bandwidth(hop.Link) == 0 || hop.Share <= 0 {
					t.Fatalf("Path(%d, %d) has the repeated, dead or empty hop %v in\n%s", from, to, hop, textfile.EncodeYAML(f.Config()))
				}
				sender, receiver := f.Ends(hop.Link)
				balance[sender] -= hop.Share
				balance[receiver] += hop.Share
				seen[hop.Link], length = true, length+hop.Share
			}
			for place, left := range balance {
				if math.Abs(left) > 1e-9 {
					t.Fatalf("Path(%d, %d) leaves %g at %d in\n%s", from, to, left, place, textfile.EncodeYAML(f.Config()))
				}
			}
			if got := f.Distance(from, to); math.Abs(float64(got)-length) > 0.5+1e-9 {
				t.Fatalf("Distance(%d, %d) = %d, but the path is %g long", from, to, got, length)
			}
		}
	}
}

func TestEveryByteArrivesWhateverLinksAreDown(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	threeLevels := "tree:\n  - {switches: 'a[1-3]', uplinks: 'pa[1-2]', bandwidth: 1GB/s}\n  - {switches: 'b[1-3]', uplinks: 'pb[1-2]', bandwidth: 1GB/s}\n" +
		"  - {switches: 'pa[1-2],pb[1-2]', uplinks: 'core[1-3]', bandwidth: 2GB/s}\n"
	for _, text := range []string{torusOf(true, 4, 3, 2), torusOf(true, 1, 5), torusOf(false, 3, 3, 2), torusOf(true, 2, 2, 2, 3),
		twoSpines, strings.Replace(twoSpines, "1-3", "1-20", 1), threeLevels, uneven, aries, strings.Replace(aries, "global_links: 2", "global_links: 5", 1), slingshot, "flat: true"} {
		whole := build(t, text)
		checkFlows(t, whole)
		var all []LinkConfig
		for link := range Link(whole.Links()) {
			if from, _ := whole.Ends(link); whole.Bandwidth(link) > 0 {
				all = append(all, LinkConfig{At: Address(whole, from), Direction: whole.Direction(link), Down: true})
				if found, err := FindLink(whole, Address(whole, from), whole.Direction(link)); found != link || err != nil {
					t.Fatalf("link %d is found as %d, %v in\n%s", link, found, err, text)
				}
			}
		}
		for range min(20, len(all)) {
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
			c := whole.Config()
			c.Links = all[:1+random.IntN(len(all)/4)]
			if f, err := New(c); err == nil {
				checkFlows(t, f)
			} else if !strings.Contains(err.Error(), "no path leads") {
				t.Fatal(err)
			}
		}
	}
}

func TestFaultyConfigs(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "exactly one of torus, tree",
		"flat: true\n" + twoSpines:             "exactly one of torus, tree",
		"flat: true\norder: [x+]":              "site.yaml:3: only a torus has an order",
		torusOf(true, 4, 0):                    "site.yaml:4: axis y has size 0",
		torusOf(true, 2000, 2000):              "1048576 at most",
		torusOf(true, 4) + "order: [x+, x+]":   "name each of x+, x- once",
		"tree: [{switches: 'a,b'}]":            "no path leads both ways between a and b",
		"tree: [{switches: a, uplinks: b}]":    "uplinks need a bandwidth",
		"tree: [{switches: 's[1-99999]'}]":     "more than 16384 switches",
		changed(slingshot, "routing: valiant"): "choose adaptive",
		changed(slingshot, "small_groups: [{groups: [2-3], slots: 1}]"):     `"2-3" is no group from 0 to 2`,
		changed(slingshot, "small_groups: [{groups: [2], slots: 3}]"):       "slots must be 1 to 2",
		changed(slingshot, "bundles: [{between: [0-2], links: 0}]"):         "no path leads both ways",
		changed(slingshot, "bundles: [{between: [0-2], links: 999999}]"):    "more than 2000000 links",
		"dragonfly: {groups: 2, slots: 1}":                                  "needs a global_bandwidth",
		"dragonfly: {groups: 9000, slots: 90}":                              "16384 at most",
		torusOf(false, 4) + "links: [{at: [3], direction: x+, down: true}]": `(3) has no link "x+"`,
		torusOf(false, 4) + "links: [{at: [1], direction: x+, down: true}]": "no path leads both ways",
		torusOf(true, 4) + "links: [{at: [4], direction: x+, down: true}]":  "site.yaml:4: x=4 is outside 0-3",
		torusOf(true, 4) + "links: [{at: [1], direction: x+}]":              "either a bandwidth",
		twoSpines + "links: [{at: laef1, direction: spine1, down: true}]":   `did you mean "leaf1"?`,
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%s) = %v, want an error with %q", text, err, want)
		}
	}
}

func BenchmarkPath(b *testing.B) {
	for name, text := range map[string]string{
		"torus":     torusOf(true, 25, 16, 24),
		"tree":      "tree: [{switches: 'leaf[1-64]', uplinks: 'spine[1-16]', bandwidth: 1GB/s}]",
		"wide tree": "tree: [{switches: 'leaf[1-4096]', uplinks: 'spine[1-16]', bandwidth: 1GB/s}]",
		"dragonfly": strings.NewReplacer("groups: 3", "groups: 12", "chassis: 2", "chassis: 6", "slots: 3", "slots: 16", "links: 2", "links: 12").Replace(aries),
	} {
		b.Run(name, func(b *testing.B) {
			f, i := build(b, text), 0
			var hops []Hop
			for b.Loop() {
				i++
				hops = f.Path(hops[:0], Place(i%f.Places()), Place(i*7919%f.Places()))
			}
		})
	}
}
