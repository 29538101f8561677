package sitefile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// builder turns a document into a site, checking it on the way.
type builder struct {
	*site.Site
	doc  siteDocument
	open opener

	nets          map[string]site.NetID // by the name that LNet prints
	leaves        map[string]site.LeafID
	controllers   map[string]site.ControllerID
	servers       map[string]site.ServerID
	serverEntries []textfile.Pos
}

func build(open opener) (*site.Site, error) {
	path, data, err := open(mainFile)
	if err != nil {
		return nil, err
	}
	b := builder{Site: &site.Site{}, open: open, nets: map[string]site.NetID{}, leaves: map[string]site.LeafID{},
		controllers: map[string]site.ControllerID{}, servers: map[string]site.ServerID{}}
	err = textfile.DecodeYAML(path, data, &b.doc)
	// A newer format may well have keys that this one lacks, and its version is the better explanation.
	if b.doc.Version != formatVersion && (err == nil || b.doc.Version != 0) {
		return nil, b.doc.Pos.Errorf("version", "the file has version %d and this ostler reads version %d; correct it, or upgrade ostler", b.doc.Version, formatVersion)
	} else if err != nil {
		return nil, err
	}
	steps := []func() error{b.addSettings, b.addNodes, b.addPorts, b.addNIDs, b.addLeaves, b.addControllers, b.addRouters,
		b.addServers, b.addFilesystems, b.addFailover, b.checkNIDs, b.addRoutes}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return b.Site, nil
}

func (b *builder) addSettings() (err error) {
	doc := &b.doc
	b.Name, b.Injection, b.ClientBandwidth = doc.Name, float64(doc.Fabric.Injection), float64(doc.ClientBandwidth)
	b.ReturnPath = cmp.Or(site.ReturnPath(strings.ToLower(doc.ReturnPath)), site.ReturnPinned)
	switch {
	case b.Name == "" || len(b.Name) > 255 || strings.ContainsFunc(b.Name, unicode.IsControl):
		return doc.Pos.Errorf("name", "name must be one line of 1 to 255 characters")
	case b.Injection <= 0:
		return doc.Fabric.Pos.Errorf("injection", "injection must be above zero")
	case b.ReturnPath != site.ReturnPinned && b.ReturnPath != site.ReturnAny:
		return doc.Pos.Errorf("return_path", "return_path is %.40q; choose pinned or any", doc.ReturnPath)
	}
	if doc.Lustre != nil {
		b.ClientVersion, b.ServerVersion = doc.Lustre.Clients, doc.Lustre.Servers
		for _, pair := range [][2]string{{"clients", b.ClientVersion}, {"servers", b.ServerVersion}} {
			if !regexp.MustCompile(`^(\d+\.\d+[\w.+~-]*)?$`).MatchString(pair[1]) {
				return doc.Lustre.Pos.Errorf(pair[0], "%.40q is no Lustre release; write it like 2.15.8", pair[1])
			}
		}
	}
	b.Fabric, err = fabric.New(doc.Fabric)
	return err
}

// openCSV opens the file that a key names.
func (b *builder) openCSV(key, name string) (string, []byte, error) {
	path, data, err := b.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = b.doc.Pos.Errorf(key, "%w; give the path from the folder of this file", err)
	}
	return path, data, err
}

// newNames expands a host list of things that are not yet in known.
func newNames[ID any](list, what string, known map[string]ID) ([]string, error) {
	if count, _ := hostlist.Count(list); len(known)+count > MaxServers {
		return nil, fmt.Errorf("the site has more than %d of the kind %s, the limit", MaxServers, what)
	}
	names, err := hostlist.Expand(list)
	for _, name := range names {
		if _, repeated := known[name]; repeated {
			return nil, fmt.Errorf("%s %s is listed twice; remove one", what, name)
		}
		if err := textfile.CheckName(name); err != nil {
			return nil, err
		}
		known[name] = *new(ID)
	}
	return names, err
}

func (b *builder) addLeaves() error {
	for _, group := range b.doc.Leaves {
		names, err := newNames(group.Names, "leaf", b.leaves)
		if err != nil {
			return group.Pos.Errorf("names", "%w", err)
		}
		for _, name := range names {
			b.leaves[name] = site.LeafID(len(b.Leaves))
			b.Leaves = append(b.Leaves, site.Leaf{Name: name, Uplink: float64(group.Uplink)})
		}
	}
	return nil
}

func (b *builder) addControllers() error {
	for _, group := range b.doc.Controllers {
		names, err := newNames(group.Names, "controller", b.controllers)
		if err != nil {
			return group.Pos.Errorf("names", "%w", err)
		}
		if group.Bandwidth <= 0 {
			return group.Pos.Errorf("bandwidth", "bandwidth must be above zero")
		}
		for _, name := range names {
			b.controllers[name] = site.ControllerID(len(b.Controllers))
			b.Controllers = append(b.Controllers, site.Controller{Name: name, Bandwidth: float64(group.Bandwidth)})
		}
	}
	return nil
}

// leaf finds a leaf. A site that lists no leaves creates them by naming them.
func (b *builder) leaf(name string) (site.LeafID, error) {
	if id, known := b.leaves[name]; known {
		return id, nil
	} else if name == "" {
		return site.None, nil
	} else if len(b.doc.Leaves) > 0 {
		return 0, fmt.Errorf("leaves has no %.40q; %s", name, suggest(name, b.Leaves, leafName))
	}
	b.leaves[name] = site.LeafID(len(b.Leaves))
	b.Leaves = append(b.Leaves, site.Leaf{Name: name})
	return b.leaves[name], textfile.CheckName(name)
}

func (b *builder) addRouters() error {
	lines := map[site.NodeID]int{}
	for _, group := range b.doc.Routers {
		nodes, err := nodeList(b.Site, group.Names)
		if err != nil {
			return group.Pos.Errorf("names", "%w", err)
		}
		leaf, err := b.leaf(group.Leaf)
		switch {
		case err != nil:
			return group.Pos.Errorf("leaf", "%w", err)
		case group.Bandwidth <= 0:
			return group.Pos.Errorf("bandwidth", "bandwidth must be above zero")
		case len(nodes) == 0 || len(group.Nets) == 0:
			return group.Pos.Errorf("", "a group of routers needs at least one name and one net")
		case len(b.Routers)+len(nodes) > MaxRouters:
			return group.Pos.Errorf("names", "the site has more than %d routers, the limit", MaxRouters)
		}
		nets, err := b.addNets(group.Nets)
		if err != nil {
			return group.Pos.Errorf("nets", "%w", err)
		}
		for _, id := range nodes {
			node := &b.Nodes[id]
			if line, repeated := lines[id]; repeated {
				return group.Pos.Errorf("names", "router %s is already listed on line %d; list it once, with all its nets", node.Name, line)
			}
			lines[id], node.Role = group.Pos.Line("names"), site.RoleRouter
			b.Routers = append(b.Routers, site.Router{Name: node.Name, Node: id, Nets: nets, Leaf: leaf, Bandwidth: float64(group.Bandwidth)})
		}
	}
	return nil
}

func (b *builder) addNets(names []string) (nets []site.NetID, err error) {
	for _, name := range names {
		printed, err := nid.ParseNet(name)
		if err != nil {
			return nil, err
		}
		id, known := b.nets[printed]
		if !known {
			id = site.NetID(len(b.Nets))
			b.nets[printed], b.Nets = id, append(b.Nets, site.Net{Name: strings.ToLower(name)})
		}
		if slices.Contains(nets, id) {
			return nil, fmt.Errorf("net %s is listed twice; remove one", name)
		} else if len(b.Nets) > MaxNets {
			return nil, fmt.Errorf("the site has more than %d nets, the limit", MaxNets)
		}
		nets = append(nets, id)
	}
	return nets, nil
}

func (b *builder) addRoutes() error {
	b.Index()
	if b.doc.Routes == "" {
		return nil
	}
	path, data, err := b.openCSV("routes", b.doc.Routes)
	if err == nil {
		b.Routes, err = ParseRoutes(b.Site, path, data)
	}
	return err
}

func suggest[T any](word string, items []T, name func(T) string) string {
	return textfile.Suggest(word, namesOf(items, name))
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

func leafName(l site.Leaf) string             { return l.Name }
func netName(n site.Net) string               { return n.Name }
func routerName(r site.Router) string         { return r.Name }
func serverName(s site.Server) string         { return s.Name }
func controllerName(c site.Controller) string { return c.Name }
func filesystemName(f site.Filesystem) string { return f.Name }
