// Package resource defines what a controller asks agents to apply, and how an agent works out its own
// routes from that. Both sides use it, so the controller can tell what any node should have without
// sending each one its table.
//
// A node's routes follow from four resources. Routers and Health are the same for every node, a Plan is
// shared by the nodes that have equal routes, and Orders are the node's own. When a router dies only
// Health changes. Servers get one more, Marks, for the flags of their OSTs.
package resource

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"io"
)

// Protocol is the number with which an agent registers to say that it takes resources.
const Protocol = 1

// Kind is a kind of resource. The numbers are those of the API's ResourceKind.
type Kind int

// The kinds.
const (
	KindRouters Kind = 1 + iota
	KindHealth
	KindPlan
	KindOrders
	KindMarks
	// KindLimit is the length of an array that is indexed by Kind.
	KindLimit
)

// RouteKinds lists the kinds from which a node's routes follow.
var RouteKinds = []Kind{KindRouters, KindHealth, KindPlan, KindOrders}

// Fetched reports whether a kind is large, so that only its hash is sent until an agent asks for more.
// After a change of leader, most agents hold it already.
func (k Kind) Fetched() bool { return k == KindRouters || k == KindPlan }

// Body is the content of a resource. It is never changed, so any number of nodes can share one.
type Body struct {
	Data []byte
	Hash [sha256.Size]byte
}

// NewBody takes encoded content.
func NewBody(data []byte) *Body { return &Body{data, sha256.Sum256(data)} }

// Encode returns the body of a Routers, Health, Plan, Orders or Marks. It is JSON.
func Encode(value any) *Body {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // These types hold only strings and whole numbers.
	}
	if _, large := value.(*Routers); large {
		data = compress(data)
	}
	return NewBody(data)
}

// maxRoutersSize bounds what a compressed body may unpack to. It is a hundred times the largest machine's list of
// routers.
const maxRoutersSize = 8 << 20

// Decode is the reverse of Encode.
func Decode(data []byte, into any) error {
	if _, large := into.(*Routers); !large {
		return json.Unmarshal(data, into)
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(reader, maxRoutersSize)).Decode(into)
}

func compress(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(data) // Writes to memory do not fail.
	_ = writer.Close()
	return packed.Bytes()
}
