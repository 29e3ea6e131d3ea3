apiVersion: v2
name: conformal-monitor
description: A streaming, drift-aware conformal monitor for Kafka and Prometheus
type: application
version: 0.1.0
appVersion: 0.1.0
