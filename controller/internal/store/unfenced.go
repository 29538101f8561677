//go:build ostler_unfenced

package store

// fenced is off in this build, in which a deposed leader carries on. It exists to prove that the fault checker notices.
const fenced = false
