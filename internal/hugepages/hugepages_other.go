//go:build !linux

package hugepages

// Ask does nothing but on Linux.
func Ask(int) {}
