package simnode

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/site"
)

// Node is one host. It serves an agent as both Root and Runner.
//
// It has the files that agents read, and lists the folders that they list; it cannot be walked.
type Node struct {
	// LNet is where to make faults: SetSilent kills the node, and SetLink takes one interface down.
	// A killed node's agent must be stopped too.
	LNet *lnetsim.Node

	machine *Machine
	id      site.NodeID   // or None
	router  site.RouterID // or None
	server  site.ServerID // or None

	inletsOnce sync.Once
	inlets     []inlet
}

func (n *Node) isClient() bool { return n.router == site.None && n.server == site.None }

// Run implements lustre.Runner, for lnetctl and lfs df.
func (n *Node) Run(ctx context.Context, tool string, args ...string) (lustre.Output, error) {
	switch {
	case tool == "lnetctl":
		return n.LNet.Run(ctx, tool, args...)
	case tool == "lfs" && len(args) > 1 && args[0] == "df" && n.isClient():
		return n.machine.df(args[len(args)-1]), nil
	}
	return lustre.Output{}, fmt.Errorf("%s: %w", tool, fs.ErrNotExist)
}

// Open implements fs.FS, for files.
func (n *Node) Open(name string) (fs.File, error) {
	text, ok := n.file(name)
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &file{bytes.NewReader(text), entry{path.Base(name), int64(len(text)), 0o444}}, nil
}

func (n *Node) file(name string) ([]byte, bool) {
	if table, ok := strings.CutPrefix(name, "sys/kernel/debug/lnet/"); ok {
		return n.lnetTable(table)
	}
	if parameter, ok := strings.CutPrefix(name, "sys/fs/lustre/"); ok {
		return n.parameter(parameter)
	}
	if counter, ok := strings.CutPrefix(name, infinibandPort+"/"); ok {
		return n.infiniband(counter)
	}
	switch name {
	case geminiFile:
		return n.gemini()
	case "proc/1/mounts":
		return n.mounts(), true
	}
	return nil, false
}

// ReadDir implements fs.ReadDirFS.
func (n *Node) ReadDir(name string) ([]fs.DirEntry, error) {
	var names []string
	if folder, ok := strings.CutPrefix(name, "sys/fs/lustre/"); ok {
		names = n.devices(folder)
	} else if rest, ok := strings.CutPrefix(infinibandPort, name+"/"); ok && n.hasInfiniBand() {
		next, _, _ := strings.Cut(rest, "/")
		names = []string{next}
	}
	if names == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	entries := make([]fs.DirEntry, len(names))
	for i, name := range names {
		entries[i] = fs.FileInfoToDirEntry(entry{name: name, mode: fs.ModeDir | 0o555})
	}
	return entries, nil
}

type file struct {
	*bytes.Reader
	info entry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *file) Close() error               { return nil }

type entry struct {
	name string
	size int64
	mode fs.FileMode
}

func (e entry) Name() string       { return e.name }
func (e entry) Size() int64        { return e.size }
func (e entry) Mode() fs.FileMode  { return e.mode }
func (e entry) ModTime() time.Time { return time.Time{} }
func (e entry) IsDir() bool        { return e.mode.IsDir() }
func (e entry) Sys() any           { return nil }
