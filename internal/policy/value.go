package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/textproto"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

var (
	safeName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	label     = regexp.MustCompile(`^\PC+$`)
	plainWord = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
)

func checkName(r *reader, e entry, kind string) {
	if !safeName.MatchString(e.Key) {
		r.errs.Add(e.Pos, "%s cannot name a %s; use up to 64 of A-Z, a-z, 0-9, _, - and ., with a letter or digit first",
			quote(e.Key), kind)
	}
}

func parseText(text string) (string, error) { return text, nil }

func parseFilled(text string) (string, error) {
	if text == "" {
		return "", errors.New("the text is empty")
	}
	return text, nil
}

// IsLabel reports whether text can name a plan or a unit.
func IsLabel(text string) bool {
	return utf8.RuneCountInString(text) <= 64 && label.MatchString(text)
}

func parseLabel(text string) (string, error) {
	if !IsLabel(text) {
		return "", fmt.Errorf("%s is not a name; write 1 to 64 characters on one line", quote(text))
	}
	return text, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither true nor false", quote(text))
}

const maxHeaderName = 128

func parseHeader(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) || len(text) > maxHeaderName {
		return "", fmt.Errorf("%s is not a header's name, such as X-API-Key", quote(text))
	}
	return textproto.CanonicalMIMEHeaderKey(text), nil
}

// parseURL does not repeat the text in its error, since a URL can hold a password.
func parseURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("this is not a URL that starts with http:// or https:// and a host")
	}
	return u.Scheme + text[len(u.Scheme):], nil
}

// parseNetwork reads an address or a CIDR prefix. One that is IPv4 in IPv6 form becomes plain IPv4.
func parseNetwork(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return prefix, fmt.Errorf("%s is not an IP address or a network such as 10.0.0.0/8", quote(text))
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// durationUpTo returns a parser of durations from 1ms to longest, which is given in words too.
func durationUpTo(longest time.Duration, inWords string) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		length, err := ParseDuration(text)
		if err == nil && (length < time.Millisecond || length > longest) {
			err = fmt.Errorf("%s is not from 1ms to %s", quote(text), inWords)
		}
		return length, err
	}
}

// countUpTo returns a parser of whole numbers from 1 to most.
func countUpTo(most int64) func(string) (int, error) {
	return func(text string) (int, error) {
		count, err := parseCount(text)
		if err != nil || count < 1 || count > most {
			return 0, fmt.Errorf("%s is not a whole number from 1 to %d", quote(text), most)
		}
		return int(count), nil
	}
}

// parseShare reads a percentage as a fraction. It needs its sign, since 1 could be all or a hundredth.
func parseShare(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	inRange := percent >= 0 && percent <= 100 // false for NaN
	if !isPercent || err != nil || !inRange {
		return 0, fmt.Errorf("%s is not a share; write 0%% to 100%%, with the sign", quote(text))
	}
	return percent / 100, nil
}

func parseZone(name string) (*time.Location, error) {
	switch strings.ToLower(name) {
	case "utc":
		return time.UTC, nil
	case "", "local", "localtime":
		return nil, fmt.Errorf("%s can differ between instances; write a name such as UTC or Europe/Berlin", quote(name))
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, unknownZone(name)
	}
	return zone, nil
}

func unknownZone(name string) error {
	return fmt.Errorf("unknown time zone %s; write an IANA name with its capitals, such as America/New_York", quote(name))
}

func parseDay(text string) (int, error) {
	day, err := parseCount(text)
	if err != nil || day < 1 || day > 31 {
		return 0, fmt.Errorf("%s is not a day; write 1 to 31 for a month, 1 (Monday) to 7 for a week, or attr.NAME",
			quote(text))
	}
	return int(day), nil
}
