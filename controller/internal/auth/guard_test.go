package auth

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/pki"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestACertificateThatExpiresAfterItsHandshakeIsRefused(t *testing.T) {
	guard, err := New(Config{})
	if err != nil {
		t.Fatal(err)
	}
	for left, want := range map[time.Duration]codes.Code{time.Hour: codes.OK, -time.Second: codes.Unauthenticated} {
		certificate := &x509.Certificate{
			Subject:  pkix.Name{OrganizationalUnit: []string{string(pki.Admin)}, CommonName: "storage"},
			NotAfter: time.Now().Add(left),
		}
		ctx := peer.NewContext(t.Context(), &peer.Peer{
			Addr:     &net.TCPAddr{},
			AuthInfo: credentials.TLSInfo{State: tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{certificate}}}},
		})
		if caller, err := guard.identify(ctx, pb.RouteService_Drain_FullMethodName); status.Code(err) != want || caller.Admin != (want == codes.OK) {
			t.Errorf("with %s left: %+v, %v, want %s", left, caller, err, want)
		}
	}
}
