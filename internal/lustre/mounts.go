package lustre

import "strings"

// Mount is a Lustre file system as a client has mounted it.
type Mount struct {
	Filesystem string
	Path       string
	// Servers holds the NIDs of the MGS and its failover partners, as the mount command took them.
	Servers string
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// ParseMounts picks the Lustre clients from /proc/mounts. A server's targets are not among them.
func ParseMounts(text []byte) []Mount {
	var mounts []Mount
	for _, line := range lines(text) {
		if !strings.Contains(line, " lustre ") {
			continue
		}
		fields := strings.Fields(line)
		servers, fileset, isClient := strings.Cut(fields[0], ":/")
		filesystem, _, _ := strings.Cut(fileset, "/")
		if len(fields) > 2 && fields[2] == "lustre" && isClient && filesystem != "" {
			mounts = append(mounts, Mount{filesystem, mountEscapes.Replace(fields[1]), servers})
		}
	}
	return mounts
}
