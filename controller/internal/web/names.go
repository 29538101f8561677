package web

import (
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// subject is something that has a view of its own. Its kind is the view's key in an address, and the history's word for it.
type subject struct {
	kind, name string
	id         int
}

// names finds the site's subjects by the words that findings, events and readers use for them.
type names struct {
	osts []string // by OSTID
	// all is by "KIND NAME", by the site's description, and by the bare name.
	all    map[string]subject
	layout string
}

func newNames(s *site.Site) *names {
	n := &names{all: map[string]subject{}, layout: asJSON(newLayout(s))}
	add := func(kind, name string, id int) {
		n.all[name], n.all[kind+" "+name] = subject{kind, name, id}, subject{kind, name, id}
	}
	for id, fs := range s.Filesystems {
		add("filesystem", fs.Name, id)
	}
	for id, server := range s.Servers {
		add("server", server.Name, id)
	}
	for id, router := range s.Routers {
		add("router", router.Name, id)
	}
	for id := range s.OSTs {
		name := osthealth.Name(s, site.OSTID(id))
		add("ost", name, id)
		n.osts, n.all[s.Describe(s.Resource(site.KindOST, id))] = append(n.osts, name), n.all[name]
	}
	return n
}
