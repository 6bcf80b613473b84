// Package helm has only the tests of the Helm chart in weir, and of examples/kubernetes. They run on Linux.
//
// A real API server validates what the chart renders. In place of a kubelet, the tests lay out each pod's volumes and
// run the real binary with its arguments and variables.
package helm
