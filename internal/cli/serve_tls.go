package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/server"
	"github.com/weir/weir/internal/web/certs"
)

func (c *serveCommand) addTLSFlags(f *pflag.FlagSet) {
	f.StringVar(&c.tlsFiles.Cert, "tls-cert", "", "the PEM `FILE` of the listeners' certificate chain, which may change")
	f.StringVar(&c.tlsFiles.Key, "tls-key", "", "the PEM `FILE` of its key")
	parsedVar(f, &c.server.TLS.On, parseListeners, "tls-listeners", "",
		"the `LIST` of listeners that have TLS, of public, admin and grpc; by default, all")
	f.StringVar(&c.tlsFiles.ClientCA, "tls-client-ca", "",
		"the PEM `FILE` of the authorities whose certificate each client must show, which may change")
	parsedVar(f, &c.server.TLS.Clients, parseListeners, "tls-client-listeners", "",
		"the `LIST` of listeners that want a client's certificate; by default, all that have TLS")
}

func parseListeners(text string) ([]string, error) {
	var names []string
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		name, err := oneOf(server.ListenerNames...)(word)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	if names == nil {
		return nil, errors.New("want some of public, admin and grpc, such as public,grpc")
	}
	return names, nil
}

// readTLS reads the listeners' certificates.
func (c *serveCommand) readTLS() (err error) {
	for _, need := range [][2]string{
		{"tls-cert", "tls-key"},
		{"tls-key", "tls-cert"},
		{"tls-listeners", "tls-cert"},
		{"tls-client-ca", "tls-cert"},
		{"tls-client-listeners", "tls-client-ca"},
	} {
		if hasValue(c.flags, need[0]) && !hasValue(c.flags, need[1]) {
			return fmt.Errorf("%s needs --%s", origin(c.flags, need[0]), need[1])
		}
	}
	if c.tlsFiles.Cert == "" {
		return nil
	}
	t := &c.server.TLS
	if t.On == nil {
		t.On = server.ListenerNames
	}
	if t.Clients == nil && c.tlsFiles.ClientCA != "" {
		t.Clients = t.On
	}
	for _, name := range t.Clients {
		if !slices.Contains(t.On, name) {
			return blame(c.flags, "tls-client-listeners", fmt.Errorf("%s has no TLS; add it to --tls-listeners", name))
		}
	}
	if t.Certs, err = certs.Open(c.tlsFiles, c.server.Log); err != nil {
		return fmt.Errorf("cannot serve TLS: %w", err)
	}
	return nil
}
