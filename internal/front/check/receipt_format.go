package check

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
)

// A receipt is its version, and in base64url its fields and then a MAC of both.
//
// Version 2 adds to each charge what the record, money, models and regions need, and writes statuses as ranges.
// A receipt that needs none of that is written as version 1, which the earlier release in a fleet can settle.
const (
	version1 = "w1."
	version2 = "w2."
	macBytes = 16
)

var encoding = base64.RawURLEncoding.Strict()

func (r *receipt) encode(secret string) string {
	c := codec{data: make([]byte, 0, 256), version: version1}
	if slices.ContainsFunc(r.charges, needsVersion2) {
		c.version = version2
	}
	c.receipt(r)
	return c.version + encoding.EncodeToString(append(c.data, mac(secret, c.version, c.data)...))
}

func needsVersion2(c enforce.Charge) bool {
	return c.Account.Tenant != "" || c.Op.Rule.Floor != 0 || c.Op.Rule.Money || c.Op.Regional ||
		c.Model != "" || c.ServiceTier != "" || c.HasFree
}

// decode reads no field of a text that none of the secrets has signed.
func decode(text string, secrets []string) (*receipt, error) {
	version := version1
	if strings.HasPrefix(text, version2) {
		version = version2
	}
	text, versioned := strings.CutPrefix(text, version)
	data, err := encoding.DecodeString(text)
	if !versioned || err != nil || len(data) < macBytes {
		return nil, errMalformed
	}
	sum := data[len(data)-macBytes:]
	data = data[:len(data)-macBytes]
	if !slices.ContainsFunc(secrets, func(secret string) bool { return hmac.Equal(sum, mac(secret, version, data)) }) {
		return nil, errForeign
	}
	r := new(receipt)
	c := codec{data: data, version: version, reading: true}
	c.receipt(r)
	if c.failed || len(c.data) > 0 {
		return nil, errMalformed
	}
	return r, nil
}

func mac(secret, version string, data []byte) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(version))
	h.Write(data)
	return h.Sum(nil)[:macBytes]
}

// codec writes fields or reads them, so that one list of the fields serves both ways.
// While it writes it changes no field, since rules and spaces are shared.
type codec struct {
	data    []byte
	version string
	reading bool
	failed  bool
}

func (c *codec) receipt(r *receipt) {
	c.word(&r.issuer)
	number(c, &r.serial)
	number(c, &r.expires)
	list(c, &r.charges, c.charge)
}

func (c *codec) charge(charge *enforce.Charge) {
	op := &charge.Op
	if c.reading {
		op.Space = new(count.Space)
		op.Rule = new(algo.Rule)
	}
	c.text(&op.Space.Name)
	c.text(&op.Space.Fingerprint)
	c.word(&op.Space.Sum[0])
	c.word(&op.Space.Sum[1])
	c.rule(op.Rule)
	c.text(&op.Key)
	number(c, &op.TagLen)
	c.flag(&op.Shadow)
	c.flag(&op.Charge.Made)
	c.flag(&op.Charge.Local)
	number(c, &op.Charge.Cost)
	number(c, &op.Charge.Mark)
	c.text(&charge.Unit)
	c.flag(&charge.Estimated)
	c.statuses(&charge.CountStatus)
	if c.version == version1 {
		return
	}
	number(c, &op.Rule.Floor)
	c.flag(&op.Rule.Money)
	c.flag(&op.Regional)
	c.account(&charge.Account)
	c.text(&charge.Model)
	c.text(&charge.ServiceTier)
}

func (c *codec) statuses(statuses *[]int) {
	if c.version == version1 {
		list(c, statuses, func(status *int) { number(c, status) })
		return
	}
	type span struct{ first, last int }
	var spans []span
	for _, status := range *statuses {
		if n := len(spans); n > 0 && spans[n-1].last == status-1 {
			spans[n-1].last = status
		} else {
			spans = append(spans, span{status, status})
		}
	}
	list(c, &spans, func(s *span) {
		number(c, &s.first)
		number(c, &s.last)
	})
	if !c.reading {
		return
	}
	const lastStatus = 599
	for _, s := range spans {
		for status := max(s.first, 0); status <= min(s.last, lastStatus); status++ {
			*statuses = append(*statuses, status)
		}
	}
}

func (c *codec) account(a *enforce.Account) {
	c.text(&a.Tenant)
	if a.Tenant == "" {
		return
	}
	c.text(&a.KeyID)
	c.text(&a.Route)
	number(c, &a.Included)
	number(c, &a.TopUps)
	micros := a.Time.UnixMicro()
	number(c, &micros)
	if c.reading {
		a.Time = time.UnixMicro(micros).UTC()
	}
}

func (c *codec) rule(r *algo.Rule) {
	number(c, &r.Kind)
	for _, field := range [...]*int64{&r.Amount, &r.Window, &r.Size, &r.MaxWait, &r.Slack} {
		number(c, field)
	}
	if r.Kind == algo.Quota {
		number(c, &r.Calendar.Period)
		number(c, &r.Calendar.StartDay)
		c.zone(&r.Calendar.Zone)
		if r.Calendar.Period == algo.Year {
			number(c, &r.Calendar.StartMonth)
		}
	}
}

// zones spares each settlement a read of the zone database.
var zones sync.Map

func (c *codec) zone(zone **time.Location) {
	name := (*zone).String()
	c.text(&name)
	if !c.reading {
		return
	}
	if known, ok := zones.Load(name); ok {
		*zone = known.(*time.Location)
	} else if loaded, err := time.LoadLocation(name); err == nil {
		zones.Store(name, loaded)
		*zone = loaded
	} else {
		c.failed = true
	}
}

func number[T ~int | ~int64 | ~uint8](c *codec, n *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
	} else if value, size := binary.Uvarint(c.data); size > 0 {
		*n = T(value)
		c.data = c.data[size:]
	} else {
		c.failed = true
	}
}

// length is of something that takes at least a byte for each item.
func (c *codec) length(n int) int {
	number(c, &n)
	if c.reading && (n < 0 || n > len(c.data)) {
		c.failed = true
		return 0
	}
	return n
}

func list[T any](c *codec, items *[]T, item func(*T)) {
	if n := c.length(len(*items)); c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := 0; i < len(*items) && !c.failed; i++ {
		item(&(*items)[i])
	}
}

func (c *codec) text(s *string) {
	if n := c.length(len(*s)); c.reading {
		*s = string(c.data[:n])
		c.data = c.data[n:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func (c *codec) word(w *uint64) {
	switch {
	case !c.reading:
		c.data = binary.LittleEndian.AppendUint64(c.data, *w)
	case len(c.data) >= 8:
		*w = binary.LittleEndian.Uint64(c.data)
		c.data = c.data[8:]
	default:
		c.failed = true
	}
}

func (c *codec) flag(f *bool) {
	var n uint8
	if *f {
		n = 1
	}
	number(c, &n)
	if c.reading {
		*f = n != 0
	}
}
