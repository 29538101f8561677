package api

import (
	"context"
	"errors"
	"io"
	"runtime/debug"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"ostler.example/ostler/controller/internal/auth"
)

const (
	// leaderWait is how long a call waits for a leader. It covers a lease, an election and loading the state.
	leaderWait = 8 * time.Second
	// handoverWait is how long a call that another replica passed on waits for this one to lead.
	handoverWait = time.Second
	// maxTries bounds how often one call is started.
	maxTries = 12
	// maxRequests bounds the bytes of all requests of one call.
	maxRequests = 256 << 20
	// forwardedHeader marks a call from another replica, which is not passed on again.
	forwardedHeader = "ostler-passed-on"
)

var (
	errNoLeader      = status.Error(codes.Unavailable, "this controller has no leader; see whether etcd is up and has room")
	errNotLeader     = status.Error(codes.Unavailable, "this controller is not the leader")
	errLeaderChanged = status.Error(codes.Unavailable, "the leader or the site changed during the call; try again")
)

// method is one RPC of a service that the leader implements. It may stream either way, but not both.
type method struct {
	service, name     string
	request, response protoreflect.MessageType
	unary             grpc.MethodHandler
	stream            grpc.StreamDesc
}

// describe looks up a method's message types, so that its calls can be passed on without code for each method.
func describe(service, name string) method {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	if err != nil {
		panic(err) // Generated code registers its descriptors.
	}
	rpc := found.(protoreflect.MethodDescriptor)
	request, requestErr := protoregistry.GlobalTypes.FindMessageByName(rpc.Input().FullName())
	response, responseErr := protoregistry.GlobalTypes.FindMessageByName(rpc.Output().FullName())
	if err := errors.Join(requestErr, responseErr); err != nil {
		panic(err)
	}
	return method{service: service, name: name, request: request, response: response}
}

func (m method) path() string { return "/" + m.service + "/" + m.name }

// repeatable reports whether a call that may have taken effect can be made again.
func (m method) repeatable() bool {
	return m.service == "ostler.v1.JobService" || strings.HasPrefix(m.name, "Get") || strings.HasPrefix(m.name, "List")
}

// routeToLeader wraps a service, so that each of its methods runs on whichever replica leads.
func (s *Server) routeToLeader(service *grpc.ServiceDesc) *grpc.ServiceDesc {
	front := &grpc.ServiceDesc{ServiceName: service.ServiceName, HandlerType: service.HandlerType, Metadata: service.Metadata}
	for _, unary := range service.Methods {
		m := describe(service.ServiceName, unary.MethodName)
		m.unary = unary.Handler
		handle := func(ctx context.Context, request any) (response any, err error) {
			err = s.call(ctx, m, []proto.Message{request.(proto.Message)}, func(answer any) error { response = answer; return nil })
			return response, err
		}
		unary.Handler = func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := m.request.New().Interface()
			if err := decode(request); err != nil {
				return nil, err
			}
			if intercept == nil {
				return handle(ctx, request)
			}
			return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: m.path()}, handle)
		}
		front.Methods = append(front.Methods, unary)
	}
	for _, stream := range service.Streams {
		m := describe(service.ServiceName, stream.StreamName)
		m.stream = stream
		stream.Handler = func(_ any, stream grpc.ServerStream) error {
			requests, err := m.read(stream)
			if err != nil {
				return err
			}
			return s.call(stream.Context(), m, requests, stream.SendMsg)
		}
		front.Streams = append(front.Streams, stream)
	}
	return front
}

// read takes all of a call's requests, so that they can be given to one leader after another.
func (m method) read(stream grpc.ServerStream) (requests []proto.Message, err error) {
	for size := 0; size <= maxRequests; {
		request := m.request.New().Interface()
		if err := stream.RecvMsg(request); errors.Is(err, io.EOF) {
			return requests, nil
		} else if err != nil {
			return nil, err
		}
		// Each request is charged 256 bytes more than its size, so that empty ones also reach the limit.
		requests, size = append(requests, request), size+proto.Size(request)+256
		if !m.stream.ClientStreams {
			return requests, nil
		}
	}
	return nil, status.Errorf(codes.ResourceExhausted, "the call is over the limit of %d MiB", maxRequests>>20)
}

// await waits for a leader. A call from another replica is refused unless this one leads, so that
// replicas which disagree about the leader cannot pass a call round in a circle.
func (s *Server) await(ctx context.Context, fromReplica bool) (*leader, error) {
	timeout, refusal := leaderWait, errNoLeader
	if fromReplica {
		timeout, refusal = handoverWait, errNotLeader
	}
	var expired <-chan time.Time
	for {
		l, changed := s.current()
		if l != nil && fromReplica && l.hub == nil {
			return nil, refusal
		} else if l != nil {
			return l, nil
		} else if expired == nil {
			expired = time.After(timeout)
		}
		select {
		case <-changed:
		case <-expired:
			return nil, refusal
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

// call runs a method on the leader. If the leader changes before anything is answered, it tries the next,
// provided that the call is repeatable or cannot have started.
func (s *Server) call(ctx context.Context, m method, requests []proto.Message, send func(any) error) error {
	forwarded := len(metadata.ValueFromIncomingContext(ctx, forwardedHeader)) > 0
	answered := false
	answer := func(response any) error { answered = true; return send(response) }
	for try := 1; ; try++ {
		l, err := s.await(ctx, forwarded)
		if err != nil {
			return err
		}
		// An attempt ends with its leader's term, so that a call does not hang on a leader that is gone.
		attempt, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(l.ctx, cancel)
		if l.hub != nil {
			err = s.run(attempt, l.hub, m, requests, answer)
		} else {
			err = s.forward(attempt, l.conn, m, requests, answer)
		}
		stop()
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if l.hub == nil && status.Code(err) == codes.Unavailable {
			sleep(l.ctx, 100*time.Millisecond) // If the leader is gone, the relay is about to notice.
		}
		unstarted := errors.Is(err, errNotLeader)
		if l.ctx.Err() == nil && !unstarted {
			return err
		}
		// Another try would repeat answers that the caller already has. A forwarded call is tried again by the replica
		// that forwarded it.
		if answered || forwarded || try == maxTries || !unstarted && !m.repeatable() {
			return errLeaderChanged
		}
	}
}

// run calls a method on this replica's own term.
func (s *Server) run(ctx context.Context, hub *Hub, m method, requests []proto.Message, send func(any) error) (err error) {
	service := hub.backend.Services[m.service]
	if service == nil {
		return status.Error(codes.FailedPrecondition, "the controller has no site yet; give it one with `ostler site apply`")
	}
	defer func() {
		if fault := recover(); fault != nil {
			s.log.Error("a call caused a panic", "method", m.path(), "panic", fault, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "the controller failed on this call; see its log")
		}
	}()
	stream := &replay{ctx, requests, send}
	if m.unary == nil {
		return m.stream.Handler(service, stream)
	}
	response, err := m.unary(service, ctx, stream.RecvMsg, nil)
	if err != nil {
		return err
	}
	return send(response)
}

// forward calls a method on the leader, in the name of the original caller.
func (s *Server) forward(ctx context.Context, conn *grpc.ClientConn, m method, requests []proto.Message, send func(any) error) error {
	s.metrics.forwarded.Inc()
	ctx = metadata.AppendToOutgoingContext(auth.Forward(ctx), forwardedHeader, "1")
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, m.path(), grpc.MaxCallRecvMsgSize(maxRelayed))
	if status.Code(err) == codes.Unavailable {
		return errNotLeader // Nothing was sent, so even a call that is not repeatable may be tried again.
	} else if err != nil {
		return err
	}
	for _, request := range requests {
		if stream.SendMsg(request) != nil {
			break // RecvMsg has the reason.
		}
	}
	if err := stream.CloseSend(); err != nil {
		return err
	}
	for {
		response := m.response.New().Interface()
		if err := stream.RecvMsg(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := send(response); err != nil || !m.stream.ServerStreams {
			return err
		}
	}
}

// replay is a server stream whose requests have all arrived. The services set no metadata, so it carries none.
type replay struct {
	ctx      context.Context
	requests []proto.Message
	send     func(any) error
}

func (r *replay) Context() context.Context     { return r.ctx }
func (r *replay) SendMsg(response any) error   { return r.send(response) }
func (r *replay) SetHeader(metadata.MD) error  { return nil }
func (r *replay) SendHeader(metadata.MD) error { return nil }
func (r *replay) SetTrailer(metadata.MD)       {}

func (r *replay) RecvMsg(request any) error {
	if len(r.requests) == 0 {
		return io.EOF
	}
	proto.Merge(request.(proto.Message), r.requests[0])
	r.requests = r.requests[1:]
	return nil
}
