package sitefile

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// LoadState reads a state file. With no path, the site is idle and healthy.
func LoadState(s *site.Site, path string) (*site.State, error) {
	if path == "" {
		return site.NewState(s), nil
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, textfile.Errorf(path, 0, "the file is empty, as a failed export leaves it; for an idle, healthy machine write {} or give no state file")
	}
	return ParseState(s, path, data)
}

// ParseState reads a state file's contents; none means idle and healthy. The name is for errors.
func ParseState(s *site.Site, name string, data []byte) (*site.State, error) {
	b := stateBuilder{State: site.NewState(s), lines: map[any]int{}}
	if isBlank(data) {
		return b.State, nil
	}
	if err := textfile.DecodeYAML(name, data, &b.doc); err != nil {
		return nil, err
	}
	if b.doc.Version != 0 && b.doc.Version != formatVersion {
		return nil, b.doc.Pos.Errorf("version", "the file has version %d and this ostler reads version %d; correct it, or upgrade ostler", b.doc.Version, formatVersion)
	}
	b.LoadMayEnd = b.doc.LoadMayEnd
	// Servers and controllers follow the OSTs, since their totals replace what the OSTs add up to.
	steps := []func() error{b.addLinks, b.addNodes, b.addRouters, b.addLeaves, b.addOSTs, b.addServers, b.addControllers, b.addPools, b.addRoutes}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return b.State, nil
}

func isBlank(data []byte) bool {
	for line := range bytes.Lines(data) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' && string(line) != "---" {
			return false
		}
	}
	return true
}

type stateBuilder struct {
	*site.State
	doc   stateDocument
	lines map[any]int // of everything listed so far
}

// once refuses a second entry for one thing, as neither adding the two nor dropping one is safe.
func (b *stateBuilder) once(pos textfile.Pos, thing any) error {
	if line, repeated := b.lines[thing]; repeated {
		return pos.Errorf("", "this is already listed on line %d; join the two entries", line)
	}
	b.lines[thing] = pos.Line("")
	return nil
}

func (b *stateBuilder) load(pos textfile.Pos, kind site.Kind, id int, load *textfile.Rate, count streams) error {
	resource := b.Site.Resource(kind, id)
	b.Streams[resource] = site.Streams(count)
	if load != nil {
		b.Load[resource] = float64(*load)
	}
	return b.once(pos, resource)
}

func (b *stateBuilder) loadPort(doc portState, out, in site.Kind, id int) error {
	return cmp.Or(b.load(doc.Pos, out, id, &doc.Out, cmp.Or(doc.OutStreams, doc.Streams)),
		b.load(doc.Pos, in, id, &doc.In, cmp.Or(doc.InStreams, doc.Streams)))
}

// measured reads an OST's measured bandwidth, which is 0 in a state where it is unknown.
func measured(pos textfile.Pos, key string, rate *textfile.Rate) (float64, error) {
	if rate == nil {
		return 0, nil
	}
	if *rate <= 0 {
		return 0, pos.Errorf(key, "%s must be above zero; leave it out if it was not measured, and give an OST that is down the state inactive", key)
	}
	return float64(*rate), nil
}

func (b *stateBuilder) addLinks() error {
	for _, doc := range b.doc.Links {
		link, err := fabric.FindLink(b.Site.Fabric, doc.At, doc.Direction)
		if err != nil {
			return doc.Pos.Errorf("at", "%w", err)
		}
		if err := b.load(doc.Pos, site.KindLink, int(link), &doc.Load, doc.Streams); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addNodes() error {
	for _, doc := range b.doc.Nodes {
		id, ok := b.Site.Node(doc.Name)
		if !ok {
			return doc.Pos.Errorf("name", "%w", unknownNode(doc.Name))
		}
		if err := b.loadPort(doc, site.KindInject, site.KindEject, int(id)); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addLeaves() error {
	for _, doc := range b.doc.Leaves {
		id, err := findNamed("leaf", doc.Name, b.Site.Leaves, leafName)
		if err != nil {
			return doc.Pos.Errorf("name", "%w", err)
		}
		if err := b.loadPort(doc, site.KindUplink, site.KindDownlink, id); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addRouters() (err error) {
	for _, doc := range b.doc.Routers {
		id, ok := b.Site.Router(doc.Name)
		if !ok {
			return doc.Pos.Errorf("name", "%w", unknownRouter(b.Site, doc.Name))
		}
		b.Routers[id], err = parseChoice(doc.State, routerStates)
		if err != nil {
			return doc.Pos.Errorf("state", "%w", err)
		}
		if err := b.load(doc.Pos, site.KindRouter, int(id), &doc.Load, doc.Streams); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addOSTs() error {
	s := b.Site
	for _, doc := range b.doc.OSTs {
		fs, err := findNamed("file system", doc.Filesystem, s.Filesystems, filesystemName)
		if err != nil {
			return doc.Pos.Errorf("filesystem", "%w", err)
		}
		id, ok := s.OST(&s.Filesystems[fs], doc.Index)
		if !ok {
			return doc.Pos.Errorf("index", "%s has no OST %d; indices are decimal here, so OST000a is 10", doc.Filesystem, doc.Index)
		}
		ost := &b.OSTs[id]
		ost.Status, err = parseChoice(doc.State, ostStatuses)
		if err != nil {
			return doc.Pos.Errorf("state", "%w", err)
		}
		if doc.Server != "" {
			ost.Server, ok = s.Server(doc.Server)
			if !ok || s.Servers[ost.Server].Bandwidth == 0 {
				return doc.Pos.Errorf("server", "%.60q is no object server; list it under a file system's servers in the site file", doc.Server)
			}
		}
		if doc.Capacity != nil {
			ost.Capacity = int64(*doc.Capacity)
		}
		if doc.Free != nil {
			ost.Free = int64(*doc.Free)
		}
		ost.Bandwidth, err = measured(doc.Pos, "bandwidth", doc.Bandwidth)
		if err != nil {
			return err
		}
		ost.ReadBandwidth, err = measured(doc.Pos, "read_bandwidth", doc.ReadBandwidth)
		if err != nil {
			return err
		}
		ost.Promised = int64(doc.Promised)
		b.Streams[s.Resource(site.KindOST, int(id))] = site.Streams(doc.Streams)
		b.AddOSTLoad(id, float64(doc.Load))
		if err := b.once(doc.Pos, id); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addServers() (err error) {
	for _, doc := range b.doc.Servers {
		id, ok := b.Site.Server(doc.Name)
		if !ok {
			return doc.Pos.Errorf("name", "the site has no server %.60q; %s", doc.Name, suggest(doc.Name, b.Site.Servers, serverName))
		}
		if doc.Pinned && doc.Routers != "" {
			return doc.Pos.Errorf("pinned", "a server is either pinned or rotates over routers; remove one of the two")
		}
		if doc.Pinned || doc.Routers != "" {
			b.ServerRouters[id], err = routerList(b.Site, doc.Routers)
			if err != nil {
				return doc.Pos.Errorf("routers", "%w", err)
			}
		}
		if err := b.load(doc.Pos, site.KindServer, int(id), doc.Load, doc.Streams); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addControllers() error {
	for _, doc := range b.doc.Controllers {
		id, err := findNamed("controller", doc.Name, b.Site.Controllers, controllerName)
		if err != nil {
			return doc.Pos.Errorf("name", "%w", err)
		}
		if err := b.load(doc.Pos, site.KindController, id, &doc.Load, doc.Streams); err != nil {
			return err
		}
	}
	return nil
}

// addPools takes pools as Lustre reports them, so one may hold OSTs that the site does not know.
func (b *stateBuilder) addPools() error {
	for _, doc := range b.doc.Pools {
		if _, err := findNamed("file system", doc.Filesystem, b.Site.Filesystems, filesystemName); err != nil {
			return doc.Pos.Errorf("filesystem", "%w", err)
		}
		if len(b.Pools) == maxStatePools {
			return doc.Pos.Errorf("", "the state has more than %d pools, the limit", maxStatePools)
		}
		pool := site.Pool{Filesystem: doc.Filesystem, Name: doc.Name}
		b.Pools[pool] = expand(doc.OSTs)
		if err := b.once(doc.Pos, pool); err != nil {
			return err
		}
	}
	return nil
}

func (b *stateBuilder) addRoutes() error {
	if b.doc.Routes == nil {
		return nil
	}
	t := newTableBuilder(b.Site)
	for _, doc := range b.doc.Routes {
		if err := t.add(doc); err != nil {
			return doc.Pos.Errorf("", "%w", err)
		}
	}
	b.Routes = t.table
	return nil
}

func findNamed[T any](what, name string, items []T, nameOf func(T) string) (int, error) {
	at := slices.IndexFunc(items, func(item T) bool { return nameOf(item) == name })
	if at < 0 {
		return 0, fmt.Errorf("the site has no %s %.60q; %s", what, name, suggest(name, items, nameOf))
	}
	return at, nil
}

// parseChoice returns the first choice for an empty word.
func parseChoice[T ~string](word string, choices []T) (T, error) {
	choice := cmp.Or(T(strings.ToLower(word)), choices[0])
	if !slices.Contains(choices, choice) {
		return "", fmt.Errorf("the state %.40q is unknown; %s", word, suggest(word, choices, func(c T) string { return string(c) }))
	}
	return choice, nil
}
