package controller

import (
	"net/http"

	"ostler.example/ostler/controller/internal/web"
)

// page serves every path that handler does not name.
func (r *replica) page() http.Handler {
	return web.Handler(func() web.Replica {
		seen := web.Replica{Ready: r.api.Ready()}
		if t := r.term.Load(); t != nil {
			seen.Machine = t.page
		} else if leader := r.following.Load(); leader != nil {
			seen.Leader = *leader
		}
		return seen
	})
}
