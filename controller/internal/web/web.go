// Package web is the controller's read-only page.
//
// Every replica serves the script and the styles (web.go), and asks the leader for the view that a reader's address
// names (service.go). A view is a list of panels (view.go), which a template turns into HTML and so escapes. The script
// keeps it up to date in place, and draws the heat maps. Only a reader with a token (tokens.go) is shown anything about jobs.
package web

import (
	"compress/gzip"
	"context"
	"embed"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "ostler.example/ostler/proto/ostler/v1"
)

//go:embed assets
var assets embed.FS

// patience bounds the wait for the leader. The script calls the page stale long before.
const patience = 10 * time.Second

// ErrNoLeader is the answer of a replica that has nobody to ask.
var ErrNoLeader = status.Error(codes.Unavailable,
	"This replica reaches no leader. Agents keep their routes, and jobs start without advice until there is one.")

// Handler serves the page at /, and its parts under /page/. It gets each view from ask.
func Handler(ask func(context.Context, *pb.GetPageRequest) (*pb.GetPageResponse, error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.HandleFunc("GET /page/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("file"))
	})
	mux.HandleFunc("GET /page/view", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		response, err := ask(ctx, &pb.GetPageRequest{Query: r.URL.Query().Encode(), Token: []byte(token)})
		w.Header().Set("Cache-Control", "no-store")
		if err != nil {
			http.Error(w, inPlainWords(err), http.StatusServiceUnavailable)
			return
		}
		serveHTML(w, r, response.GetHtml())
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, r)
	})
}

func inPlainWords(err error) string {
	switch {
	case err == ErrNoLeader: //nolint:errorlint // It is never wrapped.
		return status.Convert(err).Message()
	case status.Code(err) == codes.FailedPrecondition:
		return "The controller has no site yet. Give it one with “ostler site apply”."
	case status.Code(err) == codes.Internal:
		return "The leader failed to draw this view. Its log says why."
	}
	return "This replica is up, but the leader does not answer it."
}

func serveHTML(w http.ResponseWriter, r *http.Request, html []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Vary", "Accept-Encoding")
	// A failed write means that the reader has gone.
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		_, _ = w.Write(html)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	_, _ = packed.Write(html)
	_ = packed.Close()
}
