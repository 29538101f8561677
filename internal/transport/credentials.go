package transport

import (
	"context"
	"net"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/munge"
)

// MungeHeader is the gRPC metadata key of a call's MUNGE credential.
const MungeHeader = "ostler-munge"

// MungePayload is what a call's credential must carry, given the full name of its method.
// It keeps a credential that was made for another call, or for Slurm, from passing here.
func MungePayload(method string) string { return "ostler " + method }

// credentials returns those by which a client checks the controller and, if it has a certificate, proves itself.
func (c Client) credentials() (credentials.TransportCredentials, error) {
	if c.Insecure {
		return insecure.NewCredentials(), nil
	}
	return c.TLS.Credentials()
}

// Credentials is ClientConfig for gRPC, where each new connection also takes the newest CA.
func (f Files) Credentials() (credentials.TransportCredentials, error) {
	files, err := f.watch()
	if err != nil {
		return nil, err
	}
	return renewingTLS{credentials.NewTLS(nil), files}, nil
}

type renewingTLS struct {
	credentials.TransportCredentials
	files *watched
}

func (r renewingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(r.files.clientConfig()).ClientHandshake(ctx, authority, conn)
}

func (r renewingTLS) Clone() credentials.TransportCredentials { return r }

// mungeProof seals a new credential for every attempt, since munged opens each only once.
type mungeProof struct{ socket string }

func (mungeProof) RequireTransportSecurity() bool { return true }

func (m mungeProof) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	call, _ := credentials.RequestInfoFromContext(ctx)
	credential, err := munge.Encode(ctx, m.socket, MungePayload(call.Method))
	if err != nil {
		return nil, status.Errorf(codes.Unauthenticated,
			"cannot prove who you are: %v; start munged, name its socket with --munge-socket, or give --tls-cert", err)
	}
	return map[string]string{MungeHeader: credential}, nil
}
