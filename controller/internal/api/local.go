package api

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Call runs a unary method on whichever replica leads, for a caller in this process.
func (s *Server) Call(ctx context.Context, service *grpc.ServiceDesc, name string, request, response proto.Message) error {
	m := describe(service.ServiceName, name)
	for _, unary := range service.Methods {
		if unary.MethodName == name {
			m.unary = unary.Handler
		}
	}
	return s.call(ctx, m, []proto.Message{request}, func(answer any) error {
		proto.Merge(response, answer.(proto.Message))
		return nil
	})
}
