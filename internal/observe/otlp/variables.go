package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxNumber keeps a queue's size from taking all memory. As milliseconds, it is over two hours.
const maxNumber = 10_000_000

// environment reads the variables. As OpenTelemetry's specification asks, a value that Weir does not support gets a
// warning, and is then taken as not set.
type environment struct {
	ignored  []string // the names of such variables
	warnings []error
}

// variable returns "" for one that is not set. The specification takes an empty one for the same.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// warn leaves out a repeat, since both signals read the variables that they share.
func (e *environment) warn(err error) {
	if !slices.ContainsFunc(e.warnings, func(told error) bool { return told.Error() == err.Error() }) {
		e.warnings = append(e.warnings, err)
	}
}

func (e *environment) ignore(name, reason string) {
	e.ignored = append(e.ignored, name)
	e.warn(fmt.Errorf("%s: ignored, since %s", name, reason))
}

// choice returns a variable's value in lower case, which is one of those supported, or "".
func (e *environment) choice(name string, supported ...string) string {
	value := strings.ToLower(variable(name))
	if value != "" && !slices.Contains(supported, value) {
		e.ignore(name, fmt.Sprintf("Weir does not support %.40q; give %s", value, strings.Join(supported, " or ")))
		return ""
	}
	return value
}

// choices returns the entries of a list that are supported, in lower case.
func (e *environment) choices(name string, supported ...string) (chosen []string) {
	for entry := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(variable(name)), ",", " ")) {
		if slices.Contains(supported, entry) {
			chosen = append(chosen, entry)
		} else {
			e.warn(fmt.Errorf("%s: %.40q is ignored, since Weir supports only %s", name, entry, strings.Join(supported, ", ")))
		}
	}
	return chosen
}

// checkNumbers is for variables that the SDK reads itself.
func (e *environment) checkNumbers(least int, names ...string) {
	for _, name := range names {
		n, err := strconv.Atoi(cmp.Or(variable(name), "1"))
		if err != nil || n < least || n > maxNumber {
			e.ignore(name, fmt.Sprintf("it is not a whole number from %d to %d; a time is in milliseconds", least, maxNumber))
		}
	}
}

// checkEndpoint does not repeat the value, which may hold a secret.
func checkEndpoint(name string) error {
	if variable(name) == "" {
		return nil
	}
	u, err := url.Parse(variable(name))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return fmt.Errorf("%s: want an http:// or https:// URL, such as http://collector:4318", name)
	case u.User != nil || u.RawQuery != "":
		return fmt.Errorf("%s: a user or a query would not be sent; give credentials in %sHEADERS", name, exporterPrefix)
	}
	return nil
}

// checkHeaders does not repeat the value either.
func checkHeaders(name string) error {
	if variable(name) == "" {
		return nil
	}
	for i, entry := range strings.Split(variable(name), ",") {
		header, escaped, found := strings.Cut(entry, "=")
		value, err := url.PathUnescape(escaped)
		valid := httpguts.ValidHeaderFieldName(strings.TrimSpace(header)) && httpguts.ValidHeaderFieldValue(value)
		if !found || err != nil || !valid {
			return fmt.Errorf("%s: entry %d is not NAME=VALUE, with the value escaped as in a URL", name, i+1)
		}
	}
	return nil
}

func checkAuthorities(name string) error {
	if variable(name) == "" {
		return nil
	}
	text, err := os.ReadFile(variable(name))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(text) {
		return fmt.Errorf("%s: the file has no certificate in PEM", name)
	}
	return nil
}

func checkKeyPair(prefix string) error {
	certificate := variable(prefix + "CLIENT_CERTIFICATE")
	key := variable(prefix + "CLIENT_KEY")
	switch {
	case certificate == "" && key == "":
		return nil
	case certificate == "" || key == "":
		return fmt.Errorf("%[1]sCLIENT_CERTIFICATE and %[1]sCLIENT_KEY go together; give both", prefix)
	case strings.Contains(certificate+key, "-----BEGIN"): // the error would repeat it
		return fmt.Errorf("%[1]sCLIENT_CERTIFICATE and %[1]sCLIENT_KEY take the paths of files", prefix)
	}
	if _, err := tls.LoadX509KeyPair(certificate, key); err != nil {
		return fmt.Errorf("%[1]sCLIENT_CERTIFICATE and %[1]sCLIENT_KEY: %w", prefix, err)
	}
	return nil
}
