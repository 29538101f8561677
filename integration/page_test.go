package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/testenv"
)

// jobsPage returns the page's list of jobs as a reader with that token gets it, or "" if there is no answer.
func jobsPage(t *testing.T, address, token string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/page/view?view=jobs", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // A cut answer lacks what the caller looks for.
	return string(text)
}

func TestEveryReplicaServesThePageAndHonoursALink(t *testing.T) {
	t.Parallel()
	s, flags := secureSite(t)
	c := startCluster(t, rig.ClusterConfig{ControllerArgs: flags})
	leader := c.leader(t)
	s.Address = c.others(leader)[0].Address
	ostler(t, s.holding("admins/storage", bookJob("private-job")...)...)
	link := strings.TrimSpace(ostler(t, s.holding("admins/storage", "page")...))
	page, token, _ := strings.Cut(link, "#token=")
	if !strings.HasPrefix(page, "http://127.0.0.1:") || token == "" {
		t.Fatalf("ostler page printed %q, want a link with a token", link)
	}
	check := func(replicas []*rig.Replica) {
		for _, replica := range replicas {
			testenv.Eventually(t, "the link to show the job", func() bool { return strings.Contains(jobsPage(t, replica.HTTP, token), "private-job") })
			testenv.Eventually(t, "the page to show the site alone without it", func() bool {
				public := jobsPage(t, replica.HTTP, "")
				return strings.Contains(public, `data-site="small"`) && !strings.Contains(public, "private-job")
			})
		}
	}
	check(c.Replicas)
	leader.Kill()
	check(c.others(leader))
}
