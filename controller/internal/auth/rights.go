package auth

import (
	"strings"

	"ostler.example/ostler/internal/pki"
)

// need is whom a method is for.
type need string

const (
	needsNothing need = "anyone"
	needsUser    need = "users"
	needsAdmin   need = "administrators"
	needsAgent   need = "agents"
	needsReplica need = "controller replicas"
)

// needOf is the one table of rights. A method that it does not know is for administrators.
func needOf(fullMethod string) need {
	service, method, _ := strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
	reads := strings.HasPrefix(method, "Get") || strings.HasPrefix(method, "List")
	switch service {
	case "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection":
		return needsNothing
	case "ostler.v1.AgentService":
		return needsAgent
	case "ostler.v1.PeerService":
		return needsReplica
	case "ostler.v1.JobService": // The service itself checks who owns each job.
		if !strings.Contains(method, "Grant") {
			return needsUser
		}
	case "ostler.v1.StatusService", "ostler.v1.RouteService", "ostler.v1.OstService":
		if reads && method != "ListChanges" { // The record names other users and their jobs.
			return needsUser
		}
	case "ostler.v1.HistoryService": // The service itself hides other users' jobs.
		return needsUser
	case "ostler.v1.AdminService":
		if method == "GetSnapshot" {
			return needsUser
		}
	}
	return needsAdmin
}

func (n need) metBy(caller Identity) bool {
	if caller.Unrestricted {
		return true
	}
	switch n {
	case needsUser:
		return caller.UID != nil || caller.Scheduler
	case needsAgent:
		return caller.Kind == pki.Node || caller.Kind == pki.Compute
	case needsReplica:
		return caller.Kind == pki.Controller
	default:
		return caller.Admin
	}
}

// costly reports whether a method looks at the whole machine, rather than at one job.
func costly(fullMethod string) bool {
	return !strings.HasPrefix(fullMethod, "/ostler.v1.JobService/")
}
