//go:build !ostler_unfenced

package store

// fenced makes a leader check that it still leads. Only the test of the fault checker builds without it.
const fenced = true
