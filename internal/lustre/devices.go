package lustre

import (
	"errors"
	"strconv"
	"strings"
)

// Device is a row of `lctl dl`.
type Device struct {
	// Status is UP for a device that works, and IN for one that is deactivated.
	Status string
	// Type is osc, mdc, mgc, lov, obdfilter and so on.
	Type string
	// Name gives the target to ParseTarget.
	Name string
	// NID is the server's, where `lctl dl -t` gives it or an mgc's name holds it.
	NID string
}

// ParseDevices reads `lctl dl` or `lctl dl -t`. Lines that do not start with a number are passed over.
func ParseDevices(text []byte) ([]Device, error) {
	var devices []Device
	for number, line := range lines(text) {
		fields := strings.Fields(line)
		if _, err := strconv.ParseUint(fields[0], 10, 32); err != nil {
			continue
		}
		if len(fields) < 6 || len(fields[1]) != 2 {
			return nil, syntaxErrorf(number, "want index, status, type, name, UUID and count, as lctl dl -t prints them")
		}
		device := Device{Status: fields[1], Type: fields[2], Name: fields[3]}
		if len(fields) > 6 && strings.Contains(fields[6], "@") {
			device.NID = fields[6]
		} else if device.Type == "mgc" {
			device.NID = strings.TrimPrefix(device.Name, "MGC")
		}
		devices = append(devices, device)
	}
	if len(devices) == 0 {
		return nil, errors.New("no line is a device, as lctl dl -t prints them")
	}
	return devices, nil
}
