package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/tool/export"
)

const (
	defaultListen = "127.0.0.1:8080"
	defaultAdmin  = "127.0.0.1:8081"
)

func listen(address string) (net.Listener, error) {
	if _, _, err := splitListenAddress(address); err != nil {
		return nil, err
	}
	return net.Listen("tcp", address)
}

func splitListenAddress(address string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(address)
	if err != nil || port == "" { // an empty address would mean any port of every interface
		return "", "", fmt.Errorf("%q is not HOST:PORT, such as %s, or :8080 for every interface", address, defaultListen)
	}
	return host, port, nil
}

// parseWebURL reports whether text is an http:// or https:// URL with a host.
// No error about a URL repeats it, since it may hold a password.
func parseWebURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func parseAdminURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, errors.New("want HOST:PORT, such as " + defaultAdmin + ", or a URL")
		}
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("want HOST:PORT, or an http:// or https:// URL with no password")
	}
	// WEIR_ADMIN=:8081 has a server listen on every interface, and must also work for the commands beside it.
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Hostname() == "" || ip.IsUnspecified() {
		u.Host = net.JoinHostPort("127.0.0.1", portOf(u))
	}
	return u, nil
}

func parseIPAndPort(text string) (netip.AddrPort, error) {
	addr, err := netip.ParseAddrPort(strings.TrimPrefix(text, "http://"))
	if err != nil || addr.Addr().Zone() != "" || addr.Port() == 0 {
		return addr, errors.New("want an IP address and a port, such as 127.0.0.1:8000 or 0.0.0.0:80")
	}
	return addr, nil
}

func parseEndpoint(text string) (export.Endpoint, error) {
	host, portText, _ := net.SplitHostPort(strings.TrimPrefix(text, "http://"))
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || host == "" || strings.ContainsAny(host, " /@") {
		return export.Endpoint{}, errors.New("want a host and a port, such as 127.0.0.1:3000 or weir.internal:8082")
	}
	return export.Endpoint{Host: host, Port: uint16(port)}, nil
}

func parseNetworks(texts []string) (networks []netip.Prefix, err error) {
	for _, text := range texts {
		text = strings.TrimSpace(text)
		network, _ := netip.ParsePrefix(text)
		if addr, err := netip.ParseAddr(text); err == nil {
			network = netip.PrefixFrom(addr, addr.BitLen())
		}
		if !network.IsValid() {
			return nil, fmt.Errorf("%q is not an address, or a network such as 192.0.2.0/24", text)
		}
		networks = append(networks, network.Masked())
	}
	return networks, nil
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// pointsAt reports whether u plainly names the listener at address. It resolves no names.
func pointsAt(u *url.URL, address net.Addr) bool {
	host := u.Hostname()
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	target, err := netip.ParseAddrPort(net.JoinHostPort(host, portOf(u)))
	own, _ := netip.ParseAddrPort(address.String())
	if err != nil || target.Port() != own.Port() {
		return false
	}
	return target == own || own.Addr().IsUnspecified() && target.Addr().IsLoopback()
}
