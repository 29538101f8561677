package wire

import (
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// fill sets every field to something other than zero, so that a field that a conversion forgets shows.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(job.StripeUnit).Convert(v.Type()))
	}
}

func filled[T any]() *T {
	value := new(T)
	fill(reflect.ValueOf(value).Elem())
	return value
}

func TestSpecRoundTrip(t *testing.T) {
	for _, want := range []job.Spec{*filled[job.Spec](), {}, {MinGain: job.AnyGain}} {
		if got := SpecFromProto(SpecToProto(want)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestBadSpecsStayBad(t *testing.T) {
	good := job.Spec{Filesystem: "fs", Nodes: "n1", BytesPerRank: 1}
	wrapping := good
	wrapping.StripeCount = 1<<32 + 1
	messages := []*pb.JobSpec{nil, SpecToProto(wrapping)}
	for _, packed := range []*pb.ExistingLayouts{
		{StripeCounts: []uint32{9}, StripeSizes: []uint32{1}, Osts: []uint32{1}},
		{StripeCounts: []uint32{1}, Osts: []uint32{1}},
		{StripeCounts: []uint32{1}, StripeSizes: []uint32{1}, Osts: []uint32{1, 2}},
	} {
		message := SpecToProto(good)
		message.Existing = packed
		messages = append(messages, message)
	}
	for _, message := range messages {
		if _, _, _, err := SpecFromProto(message).Count(); err == nil {
			t.Errorf("%v is accepted", message)
		}
	}
}

func TestPartsAreSmallAndAddUp(t *testing.T) {
	large := filled[job.Advice]()
	large.Writers = "x" + strings.Repeat("é", 1<<20)
	for rank := range 300_000 {
		large.Files = append(large.Files, job.File{Rank: rank, Node: "nid00001", OSTs: []int{rank % 1008}, StripeSize: 1 << 20})
	}
	var assembler Assembler
	assembler.Add(&pb.AdvicePart{Summary: &pb.AdviceSummary{}, Files: []*pb.FileLayout{{}}}) // from a stream that broke
	for _, want := range []*job.Advice{filled[job.Advice](), {}, large} {
		var got *job.Advice
		for part := range Parts(want) {
			data, err := proto.Marshal(part)
			if err != nil || len(data) >= 1<<20 || got != nil {
				t.Fatalf("a part of %d bytes: %v; after the last: %t", len(data), err, got != nil)
			}
			got, _ = assembler.Add(part)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("advice with %d files changed on the way", len(want.Files))
		}
	}
}
