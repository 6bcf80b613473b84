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

// variable returns "" for one that is not set. The specification takes an empty one for the same.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// choice returns a variable's value in lower case, which is one of those supported, or "".
func choice(name string, supported ...string) (string, error) {
	value := strings.ToLower(variable(name))
	if value != "" && !slices.Contains(supported, value) {
		return "", fmt.Errorf("%s: Weir does not support %.40q; give %s", name, value, strings.Join(supported, " or "))
	}
	return value, nil
}

func checkNumbers(names ...string) error {
	for _, name := range names {
		n, err := strconv.Atoi(cmp.Or(variable(name), "1"))
		if err != nil || n < 1 || n > maxNumber {
			return fmt.Errorf("%s: want a whole number from 1 to %d; a time is in milliseconds", name, maxNumber)
		}
	}
	return nil
}

// checkTimeout allows 0, which is no timeout.
func checkTimeout(name string) error {
	if variable(name) == "0" {
		return nil
	}
	return checkNumbers(name)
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
