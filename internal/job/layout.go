package job

import (
	"fmt"
	"regexp"
	"strings"
)

// maxComponents bounds the components of a directory's default layout, far above any in use.
const maxComponents = 64

// poolName matches the names that Lustre allows a pool, and no name at all.
var poolName = regexp.MustCompile(`^[\w.-]{0,32}$`)

// checkLayout checks a directory's default. As in Lustre, a count or size of zero stands for the file system's.
func checkLayout(components []Component) error {
	if len(components) > maxComponents {
		return Faultf("layout", "it has %d components, and the limit is %d; leave it out", len(components), maxComponents)
	}
	start := int64(0)
	for i, c := range components {
		var wrong string
		switch {
		case start < 0 || c.End != -1 && c.End <= start:
			wrong = "must end after the one before it; only the last may end at -1"
		case c.StripeCount < -1 || c.StripeCount > MaxStripes:
			wrong = fmt.Sprintf("must have up to %d stripes, or -1 for all", MaxStripes)
		case c.StripeSize < 0 || c.StripeSize > MaxStripeSize || c.StripeSize%StripeUnit != 0:
			wrong = "must have a stripe size that is a multiple of 64KiB below 4GiB"
		case c.OnMDT && i > 0:
			wrong = "cannot be on the MDT; only the first can"
		case c.ExtensionSize < 0:
			wrong = "has a negative extension size"
		case !poolName.MatchString(c.Pool):
			wrong = "must name its pool with letters, digits, '_' and '-'"
		}
		if wrong != "" {
			return Faultf("layout", "component %d %s", i+1, wrong)
		}
		start = c.End
	}
	return nil
}

// Setstripe returns the `lfs setstripe` command that makes a layout the default of a directory named DIR.
// It names no OSTs.
func Setstripe(components []Component) string {
	words := []string{"lfs", "setstripe"}
	for _, c := range components {
		if len(components) > 1 || c.End != -1 || c.ExtensionSize > 0 {
			words = append(words, "-E", lfsSize(c.End))
		}
		if c.OnMDT {
			words = append(words, "-L", "mdt")
			continue
		}
		if c.ExtensionSize > 0 {
			words = append(words, "-z", lfsSize(c.ExtensionSize))
		}
		words = append(words, "-c", fmt.Sprint(c.StripeCount))
		if c.StripeSize > 0 {
			words = append(words, "-S", lfsSize(c.StripeSize))
		}
		if pool := c.Pool; !poolName.MatchString(pool) {
			words = append(words, "-p", "'"+strings.ReplaceAll(pool, "'", `'\''`)+"'")
		} else if pool != "" {
			words = append(words, "-p", pool)
		}
	}
	return strings.Join(append(words, "DIR"), " ")
}

// lfsSize writes a size with the largest of lfs's binary suffixes that divides it.
func lfsSize(bytes int64) string {
	suffix := ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if bytes <= 0 || bytes%1024 != 0 {
			break
		}
		bytes, suffix = bytes/1024, next
	}
	return fmt.Sprint(bytes, suffix)
}
