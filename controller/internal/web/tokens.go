package web

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/store"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	tokensKey   = "page-tokens"
	maxLifetime = 12 * time.Hour
	maxTokens   = 1000
)

// tokens holds when each token expires, by its hash, so that neither etcd nor a backup holds one that works.
type tokens map[string]time.Time

func hashOf(token []byte) string { return fmt.Sprintf("%x", sha256.Sum256(token)) }

func loadTokens(ctx context.Context, kv store.KV) (tokens, error) {
	loaded := tokens{}
	value, err := kv.Get(ctx, tokensKey)
	if err != nil || value == nil {
		return loaded, err
	}
	return loaded, json.Unmarshal(value, &loaded)
}

// CreatePageToken implements the PageService. The token is stored first, so that the next leader knows it too.
func (s *Service) CreatePageToken(ctx context.Context, request *pb.CreatePageTokenRequest) (*pb.CreatePageTokenResponse, error) {
	lifetime := request.GetLifetime().AsDuration()
	if lifetime <= 0 || lifetime > maxLifetime {
		return nil, status.Errorf(codes.InvalidArgument, "a link cannot last %v; give a time above zero and up to 12h", lifetime)
	}
	s.issuing.Lock()
	defer s.issuing.Unlock()
	now, next := time.Now(), maps.Clone(*s.tokens.Load())
	maps.DeleteFunc(next, func(_ string, expires time.Time) bool { return !now.Before(expires) })
	if len(next) >= maxTokens {
		return nil, status.Errorf(codes.ResourceExhausted, "%d links still work, which is the limit; use one of them, or wait until one expires", maxTokens)
	}
	token, expires := rand.Text(), now.Add(lifetime).UTC()
	next[hashOf([]byte(token))] = expires
	value, err := json.Marshal(next)
	if err == nil {
		err = s.kv.Apply(ctx, store.Change{Key: tokensKey, Value: value})
	}
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "the token could not be stored; try again: %v", err)
	}
	s.tokens.Store(&next)
	return &pb.CreatePageTokenResponse{Token: token, Expires: timestamppb.New(expires), Url: s.url}, nil
}
