package auth

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"ostler.example/ostler/internal/pki"
)

// apiMethods maps each method's own name to its full one.
func apiMethods() map[string]string {
	methods := map[string]string{}
	protoregistry.GlobalFiles.RangeFilesByPackage("ostler.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				name := service.Methods().Get(j).Name()
				methods[string(name)] = fmt.Sprintf("/%s/%s", service.FullName(), name)
			}
		}
		return true
	})
	return methods
}

// A new method fails this test until somebody has decided whom it is for.
func TestEveryMethodIsOpenOnlyToItsCallers(t *testing.T) {
	const ofUsers = "Advise GetAdvice Watch ReportLayouts Release GetJob ListJobs GetStatus ListAgents ListRouters GetRollout GetAudit GetSnapshot" +
		" ListOsts GetTop GetWhy GetLoad ListEvents GetReport ListLearned"
	const ofAdmins = " ApplySite Backup ListChanges ApplyPlan Rollback SetApplying SetFrozen Drain Undrain SetSteeringGrant ListSteeringGrants" +
		" SetMarking SetAvoided SetDrained CreatePageToken GetPage"
	methods := apiMethods()
	for _, tt := range []struct {
		caller Identity
		open   string
	}{
		{Identity{}, ""},
		{Identity{UID: new(uint32(1000))}, ofUsers},
		{Identity{Kind: pki.Scheduler, Scheduler: true}, ofUsers},
		{Identity{Kind: pki.Admin, Admin: true, Scheduler: true}, ofUsers + ofAdmins},
		{Identity{Kind: pki.Compute}, "Connect"},
		{Identity{Kind: pki.Node}, "Connect"},
		{Identity{Kind: pki.Controller}, "OfferSite Relay"},
	} {
		got := slices.DeleteFunc(slices.Sorted(maps.Keys(methods)), func(name string) bool { return !needOf(methods[name]).metBy(tt.caller) })
		if want := slices.Sorted(strings.FieldsSeq(tt.open)); !slices.Equal(got, want) {
			t.Errorf("%+v may call %v, want %v", tt.caller, got, want)
		}
	}
}
