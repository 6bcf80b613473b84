// Package openapi holds the one description of Weir's HTTP API: the decision service and the admin API.
// Each of the two serves it at /v1/openapi.yaml, and their tests hold it true through testkit/apitest.
package openapi

import _ "embed"

// Document is the description, in OpenAPI 3.0.
//
//go:embed openapi.yaml
var Document []byte
