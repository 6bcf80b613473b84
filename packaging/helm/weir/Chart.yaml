apiVersion: v2
name: weir
description: Rate limiter for APIs, as a reverse proxy, a decision service or Envoy's rate limit service
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0" # for the disruption budget's unhealthyPodEvictionPolicy
home: https://github.com/weir/weir
