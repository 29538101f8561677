// Package pki makes a site's certificate authorities and certificates.
//
// A certificate's organisational unit is its Kind and its common name is its holder, so any other
// issuer, such as cert-manager, can make the same.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Kind is what a certificate lets its holder do.
type Kind string

// The kinds of certificates.
const (
	Controller Kind = "controller" // serves the API and talks to other replicas
	Admin      Kind = "admin"      // changes sites, routes and drains
	Scheduler  Kind = "scheduler"  // books and releases jobs for any user
	Node       Kind = "node"       // the agent of the one node named
	Compute    Kind = "compute"    // the agent of any compute node
	Etcd       Kind = "etcd"       // a member or client of etcd, from an authority of its own
)

// Authority signs certificates.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.Signer
}

// OpenAuthority reads stem.crt and stem.key, and first makes them if neither exists.
func OpenAuthority(stem string) (*Authority, error) {
	_, noCertificate := os.Stat(stem + ".crt")
	_, noKey := os.Stat(stem + ".key")
	if errors.Is(noCertificate, fs.ErrNotExist) && errors.Is(noKey, fs.ErrNotExist) {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "ostler " + filepath.Base(stem)},
			IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true,
			KeyUsage: x509.KeyUsageCertSign,
		}
		if err := (&Authority{}).write(stem, template, 20*365*24*time.Hour); err != nil {
			return nil, err
		}
	}
	pair, err := tls.LoadX509KeyPair(stem+".crt", stem+".key")
	if err != nil {
		return nil, fmt.Errorf("the authority %s.crt and its key: %w", stem, err)
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || !pair.Leaf.IsCA {
		return nil, fmt.Errorf("%s.crt is not an authority's certificate; choose another folder", stem)
	}
	return &Authority{pair.Leaf, key}, nil
}

// Issue writes stem.crt and stem.key, replacing any that exist.
// Hosts are the names and addresses at which the holder serves; a mere client has none.
func (a *Authority) Issue(stem string, kind Kind, name string, hosts []string, lifetime time.Duration) error {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, OrganizationalUnit: []string{string(kind)}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return a.write(stem, template, lifetime)
}

// write signs a certificate for a new key. The zero Authority has it sign itself.
func (a *Authority) write(stem string, template *x509.Certificate, lifetime time.Duration) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	// The hour before now allows for nodes whose clocks are behind.
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(lifetime)
	parent, signer := a.certificate, a.key
	if parent == nil {
		parent, signer = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := writePEM(stem+".key", "PRIVATE KEY", secret, 0o600); err != nil {
		return err
	}
	return writePEM(stem+".crt", "CERTIFICATE", certificate, 0o644)
}

func writePEM(path, kind string, der []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(pem.Encode(file, &pem.Block{Type: kind, Bytes: der}), file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Holder returns what a certificate says of its holder. The kind is empty if it names none, or several.
func Holder(certificate *x509.Certificate) (Kind, string) {
	if units := certificate.Subject.OrganizationalUnit; len(units) == 1 {
		return Kind(units[0]), certificate.Subject.CommonName
	}
	return "", certificate.Subject.CommonName
}
