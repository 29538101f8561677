package simnode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
)

const (
	mountFolder = "/lustre/"
	// superblock ends the names of a client's devices.
	superblock = "ffff880000001000"
	// defaultCapacity is an OST's where the site gives none.
	defaultCapacity = 16 << 40
)

func (m *Machine) target(id site.OSTID) lustre.Target {
	o := &m.Site.OSTs[id]
	return lustre.Target{Filesystem: m.Site.Filesystems[o.Filesystem].Name, Kind: lustre.KindOST, Index: o.Index}
}

func (m *Machine) findOST(device string) (site.OSTID, bool) {
	target, _ := lustre.ParseTarget(device)
	if filesystem := m.Site.Filesystem(target.Filesystem); filesystem != nil {
		return m.Site.OST(filesystem, target.Index)
	}
	return site.None, false
}

// space gives an OST's size and what is free of it, in KiB. OSTs are 38 to 42% full,
// and do not fill as they are written to, so that a demo can run for days.
func (m *Machine) space(id site.OSTID) (total, free int64) {
	total = cmp.Or(m.Site.OSTs[id].Capacity, defaultCapacity) >> 10
	if m.osts[id].status == site.OSTFull {
		return total, 0
	}
	return total, total / 100 * (58 + int64(id)*7%5)
}

func (n *Node) mounts() []byte {
	text := []byte("tmpfs / tmpfs rw 0 0\n")
	if !n.isClient() {
		return text
	}
	for _, filesystem := range n.machine.Site.Filesystems {
		if len(filesystem.OSTs) == 0 {
			continue
		}
		mgs := n.machine.Site.OSTs[filesystem.OSTs[0]].Server
		if len(filesystem.Metadata) > 0 {
			mgs = filesystem.Metadata[0]
		}
		text = fmt.Appendf(text, "%s:/%s %s%[2]s lustre rw,flock 0 0\n", n.machine.addresses.ofServer(mgs)[0], filesystem.Name, mountFolder)
	}
	return text
}

// devices lists a folder below /sys/fs/lustre, or returns nil if there is none.
func (n *Node) devices(folder string) (names []string) {
	m := n.machine
	if folder == "obdfilter" && n.server != site.None {
		m.mu.RLock()
		defer m.mu.RUnlock()
		for _, id := range m.served[n.server] {
			if m.osts[id].status != site.OSTInactive {
				names = append(names, m.target(id).String())
			}
		}
	}
	for _, filesystem := range m.Site.Filesystems {
		each := func(suffix string) {
			for _, id := range filesystem.OSTs {
				names = append(names, m.target(id).String()+suffix)
			}
		}
		switch lov := filesystem.Name + "-clilov-" + superblock; {
		case folder == "osp" && slices.Contains(filesystem.Metadata, n.server):
			each("-osc-MDT0000")
		case !n.isClient():
		case folder == "osc":
			each("-osc-" + superblock)
		case folder == "lov":
			names = append(names, lov)
		case folder == "lov/"+lov+"/pools":
			names = slices.AppendSeq([]string{}, maps.Keys(filesystem.Pools))
		}
	}
	slices.Sort(names)
	return names
}

// parameter reads a file below /sys/fs/lustre.
func (n *Node) parameter(path string) ([]byte, bool) {
	m := n.machine
	module, rest, _ := strings.Cut(path, "/")
	device, name, _ := strings.Cut(rest, "/")
	if module == "version" {
		return []byte(n.LNet.Version + "\n"), true
	}
	if pool, ok := strings.CutPrefix(name, "pools/"); ok && n.isClient() {
		return m.pool(strings.TrimSuffix(device, "-clilov-"+superblock), pool)
	}
	id, ok := m.findOST(device)
	if !ok {
		return nil, false
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	switch status := m.osts[id].status; {
	case module == "obdfilter" && m.Site.OSTs[id].Server == n.server && status != site.OSTInactive:
		return m.obdfilter(id, name)
	case module == "osp" && slices.Contains(m.Site.Filesystems[m.Site.OSTs[id].Filesystem].Metadata, n.server):
		return osp(status, name)
	case module == "osc" && name == "import" && n.isClient():
		state := "FULL"
		if status == site.OSTInactive {
			state = "DISCONN"
		}
		return fmt.Appendf(nil, "import:\n    name: %s\n    state: %s\n    connection:\n       current_connection: %q\n",
			device, state, m.addresses.ofServer(m.Site.OSTs[id].Server)[0]), true
	}
	return nil, false
}

func (m *Machine) pool(name, pool string) (text []byte, found bool) {
	filesystem := m.Site.Filesystem(name)
	if filesystem == nil {
		return nil, false
	}
	indices, found := filesystem.Pools[pool]
	for _, index := range indices {
		text = fmt.Appendf(text, "%s_UUID\n", lustre.Target{Filesystem: name, Kind: lustre.KindOST, Index: index})
	}
	return text, found
}

func (m *Machine) obdfilter(id site.OSTID, name string) ([]byte, bool) {
	o, now := &m.osts[id], time.Now()
	flag := func(status site.OSTStatus, set bool) ([]byte, bool) {
		if o.status == status || set {
			return number(1)
		}
		return number(0)
	}
	total, free := m.space(id)
	switch name {
	case "stats":
		text := fmt.Appendf(nil, "snapshot_time %d.%09d secs.nsecs\n", now.Unix(), now.Nanosecond())
		for kind, bytes := range map[string]uint64{"read": o.read.read(now), "write": o.written.read(now)} {
			text = fmt.Appendf(text, "%s_bytes %d samples [bytes] 4096 %d %d\n", kind, bytes/messageSize, messageSize, bytes)
		}
		return text, true
	case "brw_stats":
		return m.brwStats(id, now), true
	case "job_stats":
		text := []byte("job_stats:\n")
		for job, moved := range o.jobs {
			text = fmt.Appendf(text, "- job_id: %q\n  read_bytes: { unit: bytes, sum: %d }\n  write_bytes: { unit: bytes, sum: %d }\n",
				job, moved.read.read(now), moved.written.read(now))
		}
		return text, true
	case "degraded":
		return flag(site.OSTDegraded, o.degraded)
	case "no_create":
		return flag(site.OSTClosed, o.closed)
	case "readonly":
		return flag(site.OSTReadOnly, false)
	case "sync_journal":
		return number(0)
	case "kbytestotal":
		return number(total)
	case "kbytesavail":
		return number(free)
	}
	return nil, false
}

var preallocStatuses = map[site.OSTStatus]int{site.OSTInactive: -19, site.OSTFull: -28, site.OSTReadOnly: -30}

func osp(status site.OSTStatus, name string) ([]byte, bool) {
	switch name {
	case "active":
		return number(1)
	case "max_create_count":
		return number(20000)
	case "prealloc_status":
		return number(preallocStatuses[status])
	}
	return nil, false
}

var letters = map[site.OSTStatus]string{site.OSTDegraded: "D", site.OSTClosed: "N", site.OSTReadOnly: "R", site.OSTFull: "S"}

// df is lfs df --lazy -v.
func (m *Machine) df(mount string) (output lustre.Output) {
	filesystem := m.Site.Filesystem(strings.TrimPrefix(mount, mountFolder))
	if filesystem == nil {
		return lustre.Output{Stderr: []byte(mount + ": No such file or directory\n"), Exit: 2}
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	output.Stdout = []byte("UUID 1K-blocks Used Available Use% Mounted on\n")
	for _, id := range filesystem.OSTs {
		target, status := m.target(id), m.osts[id].status
		if status == site.OSTInactive {
			output.Stdout, output.Exit = fmt.Appendf(output.Stdout, "%s_UUID : Transport endpoint is not connected\n", target), 107
			continue
		}
		total, free := m.space(id)
		output.Stdout = fmt.Appendf(output.Stdout, "%s_UUID %d %d %d %d%% %s[OST:%d] %s\n",
			target, total, total-free, free, 100*(total-free)/max(total, 1), mount, target.Index, letters[status])
	}
	return output
}
