// Package kube stands in for the kubelet, which cannot run without a container engine. It starts the pods
// that a real API server holds as local processes, each with its own root folder, user and network.
package kube

// Object holds what this package reads of a workload, Pod, Service, ConfigMap or Secret.
type Object struct {
	Kind     string
	Metadata Metadata
	Data     map[string]string
	Spec     struct {
		PodSpec
		Replicas    int
		ServiceName string
		Selector    map[string]any
		Template    struct {
			Metadata Metadata
			Spec     PodSpec
		}
		VolumeClaimTemplates []struct{ Metadata Metadata }
	}
}

// Metadata names an object.
type Metadata struct {
	Name, Namespace string
	Labels          map[string]string
}

// PodSpec is a pod with one container.
type PodSpec struct {
	NodeSelector    map[string]string
	SecurityContext SecurityContext
	Containers      []Container
	Volumes         []Volume
}

// SecurityContext is that of a pod or a container.
type SecurityContext struct {
	RunAsUser  *int
	Privileged bool
}

// Container is what a pod runs.
type Container struct {
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                                []struct{ Name, MountPath string }
	SecurityContext                             SecurityContext
	StartupProbe, LivenessProbe, ReadinessProbe *Probe
}

// Probe asks a named port for a path.
type Probe struct{ HTTPGet struct{ Path, Port string } }

// Volume is a source of files. One with none of these fields starts empty.
type Volume struct {
	Name      string
	Secret    *struct{ SecretName string }
	ConfigMap *struct{ Name string }
	Projected *struct{ Sources []Volume }
	HostPath  *struct{ Path string }
}
