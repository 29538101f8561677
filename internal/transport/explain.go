package transport

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// remedies say what to do when the two ends disagree about TLS. gRPC passes on only the text of a
// failed connection's error, so that is what they go by. The first that matches holds.
var remedies = []struct {
	insecure      bool // The remedy is for a client without TLS.
	sign, message string
}{
	{false, "does not look like a TLS handshake", "it serves without TLS; give --insecure, or set OSTLER_INSECURE=true"},
	{false, "signed by unknown authority", "its certificate is from an authority that is not trusted here; give the site's ca.crt as --tls-ca"},
	{false, "x509: certificate has expired", "its certificate has expired, or a clock is wrong; renew it with `ostler certs --renew`"},
	{false, "x509: ", "its certificate is not for this address; give --controller a name that `ostler certs --controllers` listed"},
	{false, "remote error: tls: ", "it refused --tls-cert; use a certificate from the site's authority that has not expired"},
	{true, " preface", "it hung up before it answered; if it serves with TLS, leave out --insecure and give --tls-ca"},
	{true, "write: broken pipe", "it hung up before it answered; if it serves with TLS, leave out --insecure and give --tls-ca"},
}

// explain puts the remedy before the error of a call that could not connect.
func (c Client) explain(err error) error {
	failure := status.Convert(err)
	_, cause, unconnected := strings.Cut(failure.Message(), "connection error: desc = ")
	if !unconnected {
		cause = failure.Message()
		if failure.Code() != codes.Unavailable {
			return err
		}
	}
	for _, remedy := range remedies {
		if remedy.insecure == c.Insecure && strings.Contains(cause, remedy.sign) {
			cause = strings.TrimPrefix(strings.Trim(cause, `"`), "transport: authentication handshake failed: ")
			return status.Errorf(failure.Code(), "%s (%s)", remedy.message, cause)
		}
	}
	return err
}

func (c Client) explainCall(ctx context.Context, method string, request, response any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return c.explain(invoke(ctx, method, request, response, conn, options...))
}

func (c Client) explainStream(ctx context.Context, description *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, description, conn, method, options...)
	return stream, c.explain(err)
}
