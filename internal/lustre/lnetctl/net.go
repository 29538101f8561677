package lnetctl

import (
	"context"
	"strconv"
)

// Devices returns, for each of the node's own NIDs, the network devices that LNet uses for it.
func (t Tool) Devices(ctx context.Context) (map[string][]string, error) {
	output, err := t.run(ctx, "net", "show")
	if err != nil {
		return nil, err
	}
	devices, current := map[string][]string{}, ""
	for key, value := range fields(output.Stdout) {
		// The only keys that are numbers are those of a NID's interfaces.
		_, err := strconv.Atoi(key)
		if key == "nid" {
			current = value
		} else if err == nil && current != "" && value != "" {
			devices[current] = append(devices[current], value)
		}
	}
	return devices, nil
}
