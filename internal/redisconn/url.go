package redisconn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

const urlForm = "redis://[user:password@]host[:port][/database], or rediss:// for TLS"

// parseURL also returns the URL without its credentials. No error quotes them.
func parseURL(text string) (option rueidis.ClientOption, display string, err error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return option, "", errors.New("the store URL must be " + urlForm + "; percent-encode any / ? # or % in a password")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" {
		return option, "", fmt.Errorf("the store URL starts with %s://, and must be %s", u.Scheme, urlForm)
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "6379"), 10, 16); err != nil || port == 0 {
		return option, "", errors.New("the store URL's port must be from 1 to 65535")
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))
	option.InitAddress = []string{address}

	option.Username = u.User.Username()
	option.Password, _ = u.User.Password()
	if database := strings.Trim(u.Path, "/"); database != "" {
		if option.SelectDB, err = strconv.Atoi(database); err != nil || option.SelectDB < 0 {
			return option, "", fmt.Errorf("the store URL's database is %q, and must be a number", database)
		}
	}
	if u.Scheme == "rediss" {
		option.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return option, u.Scheme + "://" + address + u.Path, applyQuery(&option, u.Query())
}

func applyQuery(option *rueidis.ClientOption, query url.Values) error {
	for name := range query {
		if name != "ca" && name != "cert" && name != "key" {
			return fmt.Errorf("the store URL has the parameter %q, and may have ca, cert and key", name)
		}
		if option.TLSConfig == nil {
			return fmt.Errorf("the store URL has the parameter %q, which needs rediss://", name)
		}
	}
	if query.Has("ca") {
		pem, err := os.ReadFile(query.Get("ca"))
		if err != nil {
			return fmt.Errorf("the store URL's ca: %w", err)
		}
		option.TLSConfig.RootCAs = x509.NewCertPool()
		if !option.TLSConfig.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("the store URL's ca: %s holds no PEM certificate", query.Get("ca"))
		}
	}
	if query.Has("cert") || query.Has("key") {
		pair, err := tls.LoadX509KeyPair(query.Get("cert"), query.Get("key"))
		if err != nil {
			return fmt.Errorf("the store URL's cert and key: %w", err)
		}
		option.TLSConfig.Certificates = []tls.Certificate{pair}
	}
	return nil
}
