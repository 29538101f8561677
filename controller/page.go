package controller

import (
	"context"
	"net"
	"net/http"

	"ostler.example/ostler/controller/internal/web"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// page serves every path that handler does not name. The leader draws each view, whichever replica was asked.
func (r *replica) page() http.Handler {
	return web.Handler(func(ctx context.Context, request *pb.GetPageRequest) (*pb.GetPageResponse, error) {
		if !r.api.Ready() {
			return nil, web.ErrNoLeader
		}
		request.Open = r.config.Insecure || r.config.OpenPage
		response := &pb.GetPageResponse{}
		return response, r.api.Call(ctx, &pb.PageService_ServiceDesc, "GetPage", request, response)
	})
}

// pageURL returns where a browser finds the page that is served at the bound address, or "" if none is served.
func pageURL(bound, advertised string) string {
	host, port, err := net.SplitHostPort(bound)
	if err != nil {
		return ""
	}
	if net.ParseIP(host).IsUnspecified() {
		host, _, _ = net.SplitHostPort(advertised)
	}
	return "http://" + net.JoinHostPort(host, port) + "/"
}
