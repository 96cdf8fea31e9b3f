apiVersion: v2
name: tenantstore
description: An operator for durable, per-tenant Prometheus remote storage
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [prometheus, metrics, remote-write, operator]
