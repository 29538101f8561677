// Package auth finds out who makes each call to the controller, and whether they may.
package auth

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/site"
)

// Identity is who makes a call.
type Identity struct {
	// Kind and Name come from a certificate. Under --insecure, Name is the caller's address.
	Kind pki.Kind `json:"kind,omitempty"`
	Name string   `json:"name,omitempty"`
	// UID is the user that MUNGE or the kernel vouches for, or nil.
	UID *uint32 `json:"uid,omitempty"`
	// Admin may do everything but speak as an agent or a replica.
	Admin bool `json:"admin,omitempty"`
	// Scheduler may act on every user's jobs. Every Admin is one too.
	Scheduler bool `json:"scheduler,omitempty"`
	// Unrestricted may also speak as any agent or replica. Under --insecure everyone is, and on a controller
	// that has no TLS, root and the controller's own user are.
	Unrestricted bool `json:"unchecked,omitempty"`
}

// String names the caller in the record of changes.
func (i Identity) String() string {
	switch {
	case i.UID != nil:
		return fmt.Sprintf("uid %d", *i.UID)
	case i.Kind != "":
		return fmt.Sprintf("%s %s", i.Kind, i.Name)
	case i.Name != "":
		return "anonymous at " + i.Name
	}
	return "the controller"
}

// Owns reports whether the caller may see and change a job of the given user, who may be nobody.
func (i Identity) Owns(owner *uint32) bool {
	return i.Scheduler || i.UID != nil && owner != nil && *i.UID == *owner
}

type identityKey struct{}

// WithCaller returns a context whose calls are made by the given identity.
func WithCaller(ctx context.Context, caller Identity) context.Context {
	return context.WithValue(ctx, identityKey{}, caller)
}

// Caller returns who makes a call. One that did not come over the network is the controller's own.
func Caller(ctx context.Context) Identity {
	if caller, ok := ctx.Value(identityKey{}).(Identity); ok {
		return caller
	}
	return Identity{Admin: true, Scheduler: true, Unrestricted: true}
}

// MayRegister refuses an agent that speaks for another node. The role is the site's, not the agent's claim.
func MayRegister(ctx context.Context, name string, role site.Role) error {
	switch caller := Caller(ctx); {
	case caller.Unrestricted, caller.Kind == pki.Node && caller.Name == name, caller.Kind == pki.Compute && role == site.RoleCompute:
		return nil
	case caller.Kind == pki.Compute:
		return status.Errorf(codes.PermissionDenied,
			"the shared certificate speaks only for compute nodes, and %.100q is none; give it its own with `ostler certs --node`", name)
	default:
		return status.Errorf(codes.PermissionDenied, "the certificate of %s cannot speak for %.100q", caller, name)
	}
}

const forwardedHeader = "ostler-caller-bin"

// Forward returns the context in which a replica passes its caller's call on to the leader.
// It drops whatever the caller itself sent under the same key.
func Forward(ctx context.Context) context.Context {
	text, _ := json.Marshal(Caller(ctx)) // Strings, numbers and booleans always marshal.
	headers, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		headers = metadata.MD{}
	}
	headers.Set(forwardedHeader, string(text))
	return metadata.NewOutgoingContext(ctx, headers)
}
