package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/spf13/pflag"
)

// Files names the PEM files of one end of a connection.
// They are read again at the first handshake after any of them has changed.
type Files struct{ CA, Cert, Key string }

// AddFlags adds --PREFIX-ca, --PREFIX-cert and --PREFIX-key.
func (f *Files) AddFlags(flags *pflag.FlagSet, prefix string) {
	flags.StringVar(&f.CA, prefix+"-ca", "", "PEM `file` of the authority that signed the other end's certificate")
	flags.StringVar(&f.Cert, prefix+"-cert", "", "PEM `file` of this end's certificate")
	flags.StringVar(&f.Key, prefix+"-key", "", "PEM `file` of that certificate's key")
}

// ClientConfig verifies servers against the CA as it is now (the system's, if none is named),
// and presents the newest certificate if there is one.
func (f Files) ClientConfig() (*tls.Config, error) {
	files, err := f.watch()
	if err != nil {
		return nil, err
	}
	return files.clientConfig(), nil
}

// ServerConfig presents the newest certificate, and verifies any that a client presents against the newest CA.
func (f Files) ServerConfig() (*tls.Config, error) {
	if f.CA == "" || f.Cert == "" {
		// Without a CA of our own, any public certificate could name itself an administrator.
		return nil, errors.New("TLS needs all of --tls-ca, --tls-cert and --tls-key; `ostler certs` makes them")
	}
	files, err := f.watch()
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			now := files.current()
			return &tls.Config{
				MinVersion:   tls.VersionTLS13,
				Certificates: []tls.Certificate{now.certificate},
				ClientCAs:    now.authorities,
				// Ordinary users have no certificate: they prove themselves with MUNGE, call by call.
				ClientAuth:             tls.VerifyClientCertIfGiven,
				SessionTicketsDisabled: true,
			}, nil
		},
	}, nil
}

// material is the content of Files.
type material struct {
	authorities *x509.CertPool
	certificate tls.Certificate
}

func (f Files) read() (m material, err error) {
	if f.CA != "" {
		text, err := os.ReadFile(f.CA)
		if err != nil {
			return m, err
		}
		m.authorities = x509.NewCertPool()
		if !m.authorities.AppendCertsFromPEM(text) {
			return m, fmt.Errorf("%s holds no PEM certificate; name the authority's .crt file", f.CA)
		}
	}
	if (f.Cert == "") != (f.Key == "") {
		return m, fmt.Errorf("%s%s is half of a pair; give both the certificate and its key", f.Cert, f.Key)
	}
	if f.Cert != "" {
		m.certificate, err = tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return m, fmt.Errorf("%s and %s: %w", f.Cert, f.Key, err)
		}
	}
	return m, nil
}

// watched holds the last good content of Files.
type watched struct {
	files Files
	mu    sync.Mutex
	seen  [3]os.FileInfo
	good  material
	// faulty says that the last read failed. Mending a file's owner or mode changes nothing in seen.
	faulty bool
}

func (f Files) watch() (w *watched, err error) {
	w = &watched{files: f}
	w.changed()
	w.good, err = f.read()
	return w, err
}

func (w *watched) changed() (changed bool) {
	for i, path := range []string{w.files.CA, w.files.Cert, w.files.Key} {
		now, err := os.Stat(path)
		if err != nil {
			continue
		}
		if old := w.seen[i]; old == nil || !os.SameFile(old, now) || !old.ModTime().Equal(now.ModTime()) || old.Size() != now.Size() {
			w.seen[i], changed = now, true
		}
	}
	return changed
}

// current keeps to the old files while the new ones are faulty, as when only one of a pair has been copied.
func (w *watched) current() material {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.changed()
	if changed || w.faulty {
		fresh, err := w.files.read()
		w.faulty = err != nil
		if err == nil {
			w.good = fresh
		} else if changed {
			slog.Warn("keeping the old TLS files", "error", err)
		}
	}
	return w.good
}

func (w *watched) clientConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		RootCAs:    w.current().authorities,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return new(w.current().certificate), nil
		},
	}
}
