// Package sitetest gives tests sites to work on.
package sitetest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

// Small returns a fresh copy of examples/small: nid000 to nid127 on a 4x4x4 torus, with NIDs such as 7@gni.
//
// Routers nid010, 042, 074 and 106 serve o2ib1 (oss1 and oss2), and nid020, 052, 084 and 116 serve o2ib2
// (oss3 and oss4). Each client has the router of its own x at priority 0 and the others at 1.
// nid010 and nid074 also serve mds1 on o2ib100. File system scratch has 16 OSTs; OST i is on oss(i%4+1).
func Small() *site.Site {
	s, err := sitefile.Parse(SmallBundle())
	if err != nil {
		panic(err)
	}
	return s
}

// Parse builds a site from the text of its site.yaml, nodes.csv and routes.csv.
func Parse(t testing.TB, siteYAML, nodesCSV, routesCSV string) *site.Site {
	t.Helper()
	s, err := sitefile.Parse(sitefile.Bundle{"site.yaml": []byte(siteYAML), "nodes.csv": []byte(nodesCSV), "routes.csv": []byte(routesCSV)})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// SmallBundle returns the files of Small.
func SmallBundle() sitefile.Bundle {
	for dir := start; ; dir = filepath.Dir(dir) {
		bundle, err := sitefile.ReadBundle(filepath.Join(dir, "examples", "small", "site.yaml"))
		if err == nil {
			return bundle
		}
		if !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			panic(err)
		}
	}
}

// start is the test's package folder, taken before any test can leave it.
var start, _ = os.Getwd()
