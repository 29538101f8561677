// Package version names the build.
package version

// Version is the release; packages set it at link time.
var Version = "0.1.0-dev"
