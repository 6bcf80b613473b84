// Package gateconfig is what an option of package gate sets.
//
// It is apart from gate so that weirprom and weirotel can make options too, and other programs cannot.
package gateconfig

import (
	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/record"
)

// Config is how a gate starts: its enforcer, and where its record is.
type Config struct {
	enforce.Config
	Record record.Config
}
