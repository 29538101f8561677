package resource

// Marks lists the OSTs that Lustre's allocator is to pass over, by names such as scratch-OST000a. Every server gets
// the whole list, so that one which takes over an OST sets its flags without waiting for a controller.
type Marks struct {
	// Degraded holds those that ostler has chosen. They expire with the resource, and the other lists do not.
	Degraded []string `json:"degraded,omitempty"`
	// Avoided holds those that an administrator wants degraded, and Closed those that are to take no new files.
	Avoided []string `json:"avoided,omitempty"`
	Closed  []string `json:"closed,omitempty"`
}
