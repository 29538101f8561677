apiVersion: v2
name: ostler
description: Controllers, etcd and node agents that make Lustre I/O fast and predictable
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
