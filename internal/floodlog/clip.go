package floodlog

import "strings"

// maxValue has room for any host name or email address.
const maxValue = 256

// Clip makes a value that a caller chose fit to record: short, and valid UTF-8.
func Clip(value string) string {
	if len(value) > maxValue {
		return strings.ToValidUTF8(value[:maxValue], "\uFFFD") + "…"
	}
	return strings.ToValidUTF8(value, "\uFFFD")
}
