package pki

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Order asks for one certificate.
type Order struct {
	Stem  string // of its files, within the folder
	Kind  Kind
	Name  string
	Hosts []string
}

// IssueAll fills orders in a folder, and returns how many certificates it made. Without renew it keeps
// those that exist and still serve. The authority is ca.crt there, or etcd/ca.crt for etcd's
// certificates: etcd lets in whatever its authority has signed, and an agent must not be among that.
func IssueAll(dir string, orders []Order, lifetime time.Duration, renew bool) (made int, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	authorities := map[string]*Authority{}
	for _, order := range orders {
		stem, signer := filepath.Join(dir, order.Stem), filepath.Join(dir, "ca")
		if order.Kind == Etcd {
			signer = filepath.Join(dir, "etcd", "ca")
		}
		if authorities[signer] == nil {
			authorities[signer], err = OpenAuthority(signer)
			if err != nil {
				return made, err
			}
		}
		if !renew && authorities[signer].serves(stem, order) {
			continue
		}
		if err := authorities[signer].Issue(stem, order.Kind, order.Name, order.Hosts, lifetime); err != nil {
			return made, err
		}
		made++
	}
	return made, nil
}

// serves reports whether the files at stem are this authority's, unexpired, and good for every host of the order.
func (a *Authority) serves(stem string, order Order) bool {
	pair, err := tls.LoadX509KeyPair(stem+".crt", stem+".key")
	return err == nil && pair.Leaf.CheckSignatureFrom(a.certificate) == nil && time.Now().Before(pair.Leaf.NotAfter) &&
		!slices.ContainsFunc(order.Hosts, func(host string) bool { return pair.Leaf.VerifyHostname(host) != nil })
}
