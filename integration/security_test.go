package integration

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/munge/mungetest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// securedSite is a controller with TLS and MUNGE, and the certificates that `ostler certs` made for it.
type securedSite struct {
	Address    string
	pki, munge string
	publicCA   string // a copy that every user can read
}

// secureSite makes what controllers need, and returns their flags for it.
func secureSite(t *testing.T) (s *securedSite, flags []string) {
	s = &securedSite{pki: t.TempDir(), munge: mungetest.Start(t)}
	ostler(t, "certs", "--dir", s.pki, "--site", example(t, "small/site.yaml"), "--controllers", "127.0.0.1", "--admin", "storage", "--etcd-members", "127.0.0.1")
	s.publicCA = filepath.Join(filepath.Dir(s.munge), "ca.crt")
	s.publishCA(t)
	own := s.files("controller")
	return s, []string{"--munge-socket", s.munge, "--tls-ca", own.CA, "--tls-cert", own.Cert, "--tls-key", own.Key}
}

func startSecuredSite(t *testing.T, args ...string) *securedSite {
	s, flags := secureSite(t)
	s.Address = startController(t, slices.Concat(args, flags, []string{"--site", example(t, "small/site.yaml")})...).Address
	return s
}

func (s *securedSite) publishCA(t *testing.T) {
	authority, err := os.ReadFile(filepath.Join(s.pki, "ca.crt"))
	if err == nil {
		err = os.WriteFile(s.publicCA, authority, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (s *securedSite) files(stem string) transport.Files {
	if stem == "" {
		return transport.Files{CA: s.publicCA}
	}
	return transport.Files{CA: s.publicCA, Cert: filepath.Join(s.pki, stem+".crt"), Key: filepath.Join(s.pki, stem+".key")}
}

// holding adds the flags with which a command presents a certificate.
func (s *securedSite) holding(stem string, args ...string) []string {
	f := s.files(stem)
	return append(args, "--controller", s.Address, "--tls-ca", f.CA, "--tls-cert", f.Cert, "--tls-key", f.Key)
}

// connect presents a certificate, or with an empty stem nothing at all.
func (s *securedSite) connect(t *testing.T, stem string) *grpc.ClientConn {
	secured, err := s.files(stem).Credentials()
	if err != nil {
		t.Fatal(err)
	}
	conn, err := grpc.NewClient(s.Address, grpc.WithTransportCredentials(secured))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// asUser runs ostler as an ordinary user, who has only MUNGE.
func (s *securedSite) asUser(t *testing.T, uid uint32, args ...string) result {
	t.Helper()
	return runAs(t, uid, []string{"OSTLER_CONTROLLER=" + s.Address, "OSTLER_TLS_CA=" + s.publicCA, "OSTLER_MUNGE_SOCKET=" + s.munge}, args...)
}

// runAs runs ostler as another user, with some more variables in its environment.
func runAs(t *testing.T, uid uint32, variables []string, args ...string) result {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to act as several users")
	}
	var stdout, stderr bytes.Buffer
	command := exec.Command(binary(t, "ostler"), args...)
	command.Env = append(rig.Environment(), variables...)
	command.Dir, command.Stdout, command.Stderr = "/", &stdout, &stderr
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func bookJob(id string) []string {
	return []string{"advise", "--job-id", id, "--filesystem", "scratch", "--nodes", "nid[000-001]", "--bytes-per-rank", "1GiB"}
}

func TestUsersAreKnownByMUNGE(t *testing.T) {
	t.Run("at the leader", func(t *testing.T) { wantUsersRights(t, startSecuredSite(t, "--user-jobs", "2")) })
	t.Run("at a follower", func(t *testing.T) {
		s, flags := secureSite(t)
		// The long lease keeps the follower one on a loaded machine.
		c := startCluster(t, rig.ClusterConfig{ControllerArgs: append(flags, "--user-jobs", "2", "--lease", "30s")})
		s.Address = c.others(c.leader(t))[0].Address
		wantUsersRights(t, s)
	})
}

func wantUsersRights(t *testing.T, s *securedSite) {
	for _, step := range []struct {
		uid  uint32
		args []string
		exit int
		want string
	}{
		{1000, bookJob("1"), 0, "modelled"},
		{1000, []string{"jobs"}, 0, "\n1    1000"},
		{1001, []string{"jobs", "1"}, 1, "you have no job"},
		{1001, []string{"release", "1"}, 0, "you have no running job"},
		{1001, append(bookJob("1"), "--ranks-per-node", "2"), 1, "another user's"},
		{1000, bookJob("2"), 0, "modelled"},
		{1000, bookJob("3"), 1, "quota of 2 jobs"},
		{1000, []string{"status"}, 0, "2 running"},
		{1000, []string{"steering", "grant", "1000"}, 1, "for administrators"},
		{1000, []string{"routers", "drain", "nid042"}, 1, "for administrators"},
		{1000, []string{"routes", "freeze"}, 1, "for administrators"},
		{1000, []string{"routes", "history"}, 1, "for administrators"},
		{1000, []string{"site", "apply", "preset:blue-waters"}, 1, "for administrators"},
		{1000, []string{"backup", "-"}, 1, "for administrators"},
		{0, []string{"routes", "freeze"}, 1, "for administrators"},
		{0, []string{"release", "2"}, 0, "released 2"},
	} {
		if got := s.asUser(t, step.uid, step.args...); got.Exit != step.exit || !strings.Contains(got.Stdout+got.Stderr, step.want) {
			t.Errorf("uid %d: ostler %s = %+v, want status %d and %q", step.uid, strings.Join(step.args, " "), got, step.exit, step.want)
		}
	}
	ostler(t, s.holding("admins/storage", "steering", "grant", "1000")...)
	if got := ostler(t, s.holding("admins/storage", "status")...); !strings.Contains(got, "admin storage: granted steering to uid 1000") {
		t.Errorf("the grant is not on record:\n%s", got)
	}
	if got := s.asUser(t, 1001, "status"); got.Exit != 0 || strings.Contains(got.Stdout, "granted steering") {
		t.Errorf("a user's status should leave out the record: %+v", got)
	}
}

func TestUsersCallsHaveAQuota(t *testing.T) {
	s := startSecuredSite(t, "--user-plans-per-second", "0.001")
	for i, step := range []struct {
		uid  uint32
		id   string
		exit int
	}{{1000, "1", 0}, {1000, "1", 0}, {1000, "2", 1}, {1001, "3", 0}} {
		if got := s.asUser(t, step.uid, bookJob(step.id)...); got.Exit != step.exit || step.exit == 1 && !strings.Contains(got.Stderr, "over the quota") {
			t.Errorf("call %d: %+v, want status %d", i, got, step.exit)
		}
	}
}

func TestCredentialsPassOnceAndOnlyForTheirCall(t *testing.T) {
	s := startSecuredSite(t)
	conn := s.connect(t, "")
	seal := func(payload string) string {
		credential, err := exec.Command("munge", "--socket", s.munge, "--string", payload).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(credential))
	}
	good := seal(transport.MungePayload(pb.JobService_ListJobs_FullMethodName))
	for _, step := range []struct {
		name    string
		headers []string
		want    codes.Code
	}{
		{"a fresh credential", []string{transport.MungeHeader, good}, codes.OK},
		{"the same again", []string{transport.MungeHeader, good}, codes.Unauthenticated},
		{"one for another call", []string{transport.MungeHeader, seal(transport.MungePayload(pb.JobService_Release_FullMethodName))}, codes.Unauthenticated},
		{"one for another service", []string{transport.MungeHeader, seal("")}, codes.Unauthenticated},
		{"garbage", []string{transport.MungeHeader, "MUNGE:AAAA:"}, codes.Unauthenticated},
		{"none", nil, codes.Unauthenticated},
		{"a caller that no replica vouches for", []string{"ostler-caller-bin", `{"admin":true,"scheduler":true}`}, codes.Unauthenticated},
	} {
		_, err := pb.NewJobServiceClient(conn).ListJobs(metadata.AppendToOutgoingContext(t.Context(), step.headers...), &pb.ListJobsRequest{})
		if status.Code(err) != step.want {
			t.Errorf("%s: %v, want %s", step.name, err, step.want)
		}
	}
	if _, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil {
		t.Errorf("a probe without credentials: %v", err)
	}
}

func TestEachCertificateDoesOnlyItsOwnWork(t *testing.T) {
	s := startSecuredSite(t)
	register := func(name string) func(context.Context, *grpc.ClientConn) error {
		return func(ctx context.Context, conn *grpc.ClientConn) error {
			stream, err := pb.NewAgentServiceClient(conn).Connect(ctx)
			if err == nil {
				_ = stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: &pb.Registration{Name: name, Role: "compute"}}})
				_, err = stream.Recv()
			}
			return err
		}
	}
	listJobs := func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewJobServiceClient(conn).ListJobs(ctx, &pb.ListJobsRequest{})
		return err
	}
	freeze := func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx = metadata.AppendToOutgoingContext(ctx, "ostler-caller-bin", `{"admin":true}`) // which counts only from a replica
		_, err := pb.NewRouteServiceClient(conn).SetFrozen(ctx, &pb.SetFrozenRequest{Frozen: true})
		return err
	}
	relay := func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := pb.NewPeerServiceClient(conn).Relay(ctx)
		if err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	for i, tt := range []struct {
		stem string
		call func(context.Context, *grpc.ClientConn) error
		want codes.Code
	}{
		{"compute", register("nid000"), codes.OK},
		{"compute", register("nid010"), codes.PermissionDenied}, // a router
		{"compute", register("oss1"), codes.PermissionDenied},
		{"nodes/nid010", register("nid010"), codes.OK},
		{"nodes/nid010", register("nid042"), codes.PermissionDenied},
		{"nodes/nid010", register("nid000"), codes.PermissionDenied},
		{"admins/storage", register("oss1"), codes.PermissionDenied},
		{"compute", listJobs, codes.PermissionDenied},
		{"scheduler", listJobs, codes.OK},
		{"scheduler", freeze, codes.PermissionDenied},
		{"nodes/oss1", freeze, codes.PermissionDenied},
		{"admins/storage", freeze, codes.OK},
		{"admins/storage", relay, codes.PermissionDenied},
		{"etcd/client", listJobs, codes.Unavailable}, // of another authority: the handshake fails
	} {
		if err := tt.call(t.Context(), s.connect(t, tt.stem)); status.Code(err) != tt.want {
			t.Errorf("case %d, with %s: %v, want %s", i, tt.stem, err, tt.want)
		}
	}
	if got := tryOstler(t, "status", "--controller", s.Address, "--insecure"); got.Exit != 1 {
		t.Errorf("a call without TLS: %+v", got)
	}
}

func TestCertificatesAreReplacedWithoutARestart(t *testing.T) {
	s := startSecuredSite(t)
	old := t.TempDir()
	if err := os.CopyFS(old, os.DirFS(s.pki)); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"ca.crt", "ca.key"} {
		if err := os.Remove(filepath.Join(s.pki, name)); err != nil {
			t.Fatal(err)
		}
	}
	ostler(t, "certs", "--dir", s.pki, "--controllers", "127.0.0.1", "--admin", "storage")
	s.publishCA(t)
	ostler(t, s.holding("admins/storage", "status")...)
	s.pki = old
	if got := tryOstler(t, s.holding("admins/storage", "status")...); got.Exit != 1 {
		t.Errorf("a certificate of the old authority: %+v", got)
	}
}

func TestAStalledOrHugeCallCostsOnlyItsSender(t *testing.T) {
	s := startSecuredSite(t)
	stalled := pb.NewJobServiceClient(s.connect(t, "scheduler"))
	spec := &pb.JobSpec{Filesystem: "scratch", Nodes: "nid[000-007]", RanksPerNode: 5000, BytesPerRank: 1 << 20, StripeCount: 1}
	for i := range 3 { // far more than flow control lets through, and never read
		if _, err := stalled.Advise(t.Context(), &pb.AdviseRequest{JobId: "big" + strconv.Itoa(i/2), Spec: spec}); err != nil {
			t.Fatal(err)
		}
	}
	huge, err := pb.NewJobServiceClient(s.connect(t, "scheduler")).Advise(t.Context(), &pb.AdviseRequest{Spec: &pb.JobSpec{Nodes: strings.Repeat("n,", 3<<20)}})
	if err == nil {
		_, err = huge.Recv()
	}
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a request of 6 MiB: %v, want ResourceExhausted", err)
	}
	ostler(t, s.holding("scheduler", bookJob("small")...)...)
	testenv.Eventually(t, "the stalled job can be released", func() bool {
		return strings.Contains(ostler(t, s.holding("scheduler", "release", "big0")...), "released")
	})
}
