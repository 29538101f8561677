// Package preload holds the source of libostler.so, so that ostler can build the library where no package has installed it.
package preload

import "embed"

// Source holds the C files, in the folder src.
//
//go:embed src
var Source embed.FS
