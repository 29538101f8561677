package api

import (
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxParts bounds the messages within a request. An empty one takes two bytes to send and up to 200 to hold,
// so gRPC's limit of 4 MiB alone would let one request take 400 MiB. A busy OSS reports about 10,000.
const maxParts = 100_000

// Codec returns the option that makes a server refuse, before decoding it, a request of too many parts.
func Codec() grpc.ServerOption {
	return grpc.ForceServerCodecV2(boundedCodec{encoding.GetCodecV2(protocodec.Name)})
}

type boundedCodec struct{ encoding.CodecV2 }

// Unmarshal counts a request's parts first. Each takes at least two bytes, so a small request need not be counted.
func (c boundedCodec) Unmarshal(data mem.BufferSlice, into any) error {
	_, relayed := into.(*pb.RelayRequest) // A follower has already checked each report in it.
	if message, ok := into.(proto.Message); ok && !relayed && data.Len() > 2*maxParts {
		if countParts(data.Materialize(), message.ProtoReflect().Descriptor(), 0) > maxParts {
			return fmt.Errorf("the request has more than %d parts", maxParts)
		}
	}
	return c.CodecV2.Unmarshal(data, into)
}

// countParts counts the messages within an encoded one. It leaves malformed bytes for the decoder to refuse.
func countParts(data []byte, kind protoreflect.MessageDescriptor, depth int) (parts int) {
	const deeperThanAnyRequest = 16
	for len(data) > 0 && parts <= maxParts && depth < deeperThanAnyRequest {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			break
		}
		if field := kind.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tagLength:])
			parts += 1 + countParts(inner, field.Message(), depth+1)
		}
		data = data[length:]
	}
	return parts
}
