package rig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/transport"
)

// ClusterConfig describes three controller replicas on three members of etcd.
type ClusterConfig struct {
	Dir          string // for data, certificates and logs
	Ostler, Etcd string // the programs
	// ControllerArgs and EtcdArgs are added to each command line.
	ControllerArgs, EtcdArgs []string
	// Partitions puts a Proxy in every link between the six, so that Isolate works.
	Partitions bool
}

// Cluster is a running ClusterConfig. Controllers reach etcd with mutual TLS.
type Cluster struct {
	Members  []*Member
	Replicas []*Replica
	// EtcdTLS lets a client into etcd.
	EtcdTLS transport.Files
	proxies []*Proxy
}

// Member is one process of etcd.
type Member struct {
	Process
	Address string
	links
}

// Replica is one controller. Agents and clients reach it at Address, past any partition.
type Replica struct {
	Process
	Address, HTTP string
	links
}

type link struct {
	proxy *Proxy
	mark  string
}

type links []link

// Isolate cuts a process off from the rest of the cluster, and returns the function that mends that.
// An isolated replica can still call another replica, but none can call it.
func (l links) Isolate() (mend func()) {
	for _, link := range l {
		link.proxy.Cut(link.mark)
	}
	return func() {
		for _, link := range l {
			link.proxy.Mend(link.mark)
		}
	}
}

const clusterSize = 3

// StartCluster starts the processes and does not wait for them.
func StartCluster(config ClusterConfig) (*Cluster, error) {
	b := &clusterBuilder{config: config}
	stem := filepath.Join(config.Dir, "etcd")
	authority, err := pki.OpenAuthority(stem + "-ca")
	if err != nil {
		return nil, err
	}
	b.err = authority.Issue(stem, pki.Etcd, "etcd", []string{"127.0.0.1"}, 24*time.Hour)
	b.EtcdTLS = transport.Files{CA: stem + "-ca.crt", Cert: stem + ".crt", Key: stem + ".key"}
	b.addMembers()
	b.addReplicas()
	for _, p := range b.Processes() {
		if b.err == nil {
			b.err = p.Start()
		}
	}
	if b.err != nil {
		b.Close()
		return nil, b.err
	}
	return &b.Cluster, nil
}

// clusterBuilder keeps the first error, and does harmless work after it.
type clusterBuilder struct {
	Cluster
	config ClusterConfig
	err    error
}

func (b *clusterBuilder) address() (address string) {
	if b.err == nil {
		address, b.err = Address()
	}
	return address
}

// via returns the address at which target is reached over a link that belongs to each of the ends.
func (b *clusterBuilder) via(target string, ends ...*links) (string, *Proxy) {
	if b.err != nil || !b.config.Partitions {
		return target, nil
	}
	proxy, err := NewProxy(target)
	b.err = err
	if err != nil {
		return target, nil
	}
	b.proxies = append(b.proxies, proxy)
	for _, end := range ends {
		*end = append(*end, link{proxy, ""})
	}
	return proxy.Address, proxy
}

func (b *clusterBuilder) addMembers() {
	var peers, urls []string
	var inbound []*Proxy
	for i := range clusterSize {
		name, peer := fmt.Sprintf("etcd%d", i), b.address()
		m := &Member{Address: b.address()}
		advertised, proxy := b.via(peer, &m.links)
		url := "http://" + advertised
		m.Process = Process{Path: b.config.Etcd, LogFile: filepath.Join(b.config.Dir, name+".log"), Args: []string{
			"--name", name, "--data-dir", filepath.Join(b.config.Dir, name), "--log-level", "error",
			"--listen-peer-urls", "http://" + peer, "--initial-advertise-peer-urls", url,
			"--listen-client-urls", "https://" + m.Address, "--advertise-client-urls", "https://" + m.Address,
			"--client-cert-auth", "--trusted-ca-file", b.EtcdTLS.CA, "--cert-file", b.EtcdTLS.Cert, "--key-file", b.EtcdTLS.Key,
		}}
		b.Members, peers, urls = append(b.Members, m), append(peers, name+"="+url), append(urls, url)
		if proxy != nil {
			inbound = append(inbound, proxy)
		}
	}
	for i, m := range b.Members {
		m.Args = slices.Concat(m.Args, []string{"--initial-cluster", strings.Join(peers, ",")}, b.config.EtcdArgs)
		for _, proxy := range inbound {
			// A member names itself in a header of each request to a peer.
			m.links = append(m.links, link{proxy, "X-Peerurls: " + urls[i] + "\r"})
		}
	}
}

func (b *clusterBuilder) addReplicas() {
	for i := range clusterSize {
		r := &Replica{Address: b.address(), HTTP: b.address()}
		advertised, _ := b.via(r.Address, &r.links)
		var endpoints []string
		for j := range b.Members {
			m := b.Members[(i+j)%clusterSize]
			endpoint, _ := b.via(m.Address, &r.links, &m.links)
			endpoints = append(endpoints, endpoint)
		}
		r.Process = Process{Path: b.config.Ostler, LogFile: filepath.Join(b.config.Dir, fmt.Sprintf("controller%d.log", i)), Args: slices.Concat(
			[]string{"controller", "--listen", r.Address, "--advertise", advertised, "--http", r.HTTP},
			b.etcdFlags(endpoints), b.config.ControllerArgs)}
		b.Replicas = append(b.Replicas, r)
	}
}

func (c *Cluster) etcdFlags(endpoints []string) []string {
	return []string{"--etcd", strings.Join(endpoints, ","), "--etcd-ca", c.EtcdTLS.CA, "--etcd-cert", c.EtcdTLS.Cert, "--etcd-key", c.EtcdTLS.Key}
}

// EtcdFlags are the flags with which a command reaches the cluster's etcd.
func (c *Cluster) EtcdFlags() []string {
	var endpoints []string
	for _, m := range c.Members {
		endpoints = append(endpoints, m.Address)
	}
	return c.etcdFlags(endpoints)
}

// Addresses lists the replicas' gRPC addresses.
func (c *Cluster) Addresses() (addresses []string) {
	for _, r := range c.Replicas {
		addresses = append(addresses, r.Address)
	}
	return addresses
}

// Processes lists the members and then the replicas.
func (c *Cluster) Processes() (all []*Process) {
	for _, m := range c.Members {
		all = append(all, &m.Process)
	}
	for _, r := range c.Replicas {
		all = append(all, &r.Process)
	}
	return all
}

// Leader returns the replica that leads if there is just one and all that run reach it, and otherwise nil.
func (c *Cluster) Leader() (leader *Replica) {
	for _, r := range c.Replicas {
		if !r.Running() {
			continue
		}
		metrics := Scrape(r.HTTP)
		leads := metrics["ostler_leader"] == 1
		if metrics["ostler_has_leader"] != 1 || leads && leader != nil {
			return nil
		} else if leads {
			leader = r
		}
	}
	return leader
}

// Close kills every process.
func (c *Cluster) Close() {
	for _, p := range c.Processes() {
		p.Kill()
	}
	for _, proxy := range c.proxies {
		proxy.Close()
	}
}
