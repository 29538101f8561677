package transport

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

// Files names the PEM files of one end of a connection.
type Files struct{ CA, Cert, Key string }

// AddFlags adds --PREFIX-ca, --PREFIX-cert and --PREFIX-key.
func (f *Files) AddFlags(flags *pflag.FlagSet, prefix string) {
	flags.StringVar(&f.CA, prefix+"-ca", "", "PEM `file` of the authority that signed the other end's certificate")
	flags.StringVar(&f.Cert, prefix+"-cert", "", "PEM `file` of this end's certificate")
	flags.StringVar(&f.Key, prefix+"-key", "", "PEM `file` of that certificate's key")
}

// ClientConfig verifies servers against the CA, and presents the certificate if there is one.
func (f Files) ClientConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS13}
	if f.CA != "" {
		text, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// ServerConfig presents the certificate, and verifies any that a client presents against the CA.
func (f Files) ServerConfig() (*tls.Config, error) {
	config, err := f.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.VerifyClientCertIfGiven
	return config, nil
}
