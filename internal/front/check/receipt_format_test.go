package check

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/count"
	"github.com/weir/weir/internal/count/algo"
	"github.com/weir/weir/internal/enforce"
)

const sampleSecret = "the secret of the sample"

var sampleSecrets = []string{"a newer one", sampleSecret}

// sample is what testdata/w1.txt stands for. It has every field of the format.
func sample(t testing.TB) *receipt {
	t.Helper()
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return &receipt{issuer: 0xfedcba9876543210, serial: 300, expires: 1_800_000_060_000, charges: []enforce.Charge{
		{Unit: "tokens", Estimated: true, CountStatus: []int{200, 404}, Op: count.Op{
			Space: &count.Space{Name: "monthly", Fingerprint: "abc", Sum: [2]uint64{1, 1 << 63}},
			Rule: &algo.Rule{
				Kind: algo.Quota, Amount: algo.MaxAmount, Size: algo.MaxAmount,
				Calendar: algo.Calendar{Period: algo.Month, Zone: zone, StartDay: 15},
			},
			Key: "tenant=müller,user=7", TagLen: 14,
			Charge: count.Charge{Made: true, Cost: 800, Mark: 1_799_000_000_000_000},
		}},
		{Op: count.Op{
			Space: &count.Space{Name: "paced"},
			Rule:  &algo.Rule{Kind: algo.LeakyBucket, Amount: 7, Window: 1_000_000, Size: 4, MaxWait: 500_000, Slack: 9},
			Key:   "ip=192.0.2.1", Shadow: true,
			Charge: count.Charge{Made: true, Local: true, Cost: 1, Mark: -1},
		}},
	}}
}

// The file never changes: in a rolling upgrade, a new release settles the receipts of the old.
func TestPinnedReceiptStillReads(t *testing.T) {
	pinned, err := os.ReadFile("testdata/w1.txt")
	if err != nil {
		t.Fatal(err)
	}
	text, want := strings.TrimSpace(string(pinned)), sample(t)
	if got, err := decode(text, sampleSecrets); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v; want %+v", got, err, want)
	}
	if got := want.encode(sampleSecret); got != text {
		t.Errorf("the format has changed within its version:\n%s", got)
	}
}

// recordedSample is what testdata/w2.txt stands for. It has every field of the format.
func recordedSample(t testing.TB) *receipt {
	r := sample(t)
	r.charges[0].Op.Rule.Floor = 40
	r.charges[0].Op.Rule.Money = true
	r.charges[0].Op.Rule.Calendar.Period = algo.Year
	r.charges[0].Op.Rule.Calendar.StartMonth = time.April
	r.charges[0].Op.Regional = true
	r.charges[0].CountStatus = []int{200, 201, 202, 404}
	r.charges[0].Model = "gpt-4o"
	r.charges[0].ServiceTier = "flex"
	r.charges[0].Account = enforce.Account{
		Tenant: "müller", KeyID: "0123456789abcdef", Route: "render", Time: time.UnixMicro(1_798_000_000_000_001).UTC(),
		Included: 5000, TopUps: 70,
	}
	return r
}

func TestPinnedReceiptWithAccountStillReads(t *testing.T) {
	want := recordedSample(t)
	pinned, err := os.ReadFile("testdata/w2.txt")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.TrimSpace(string(pinned))
	if got, err := decode(text, sampleSecrets); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v; want %+v", got, err, want)
	}
	if got := want.encode(sampleSecret); got != text {
		t.Errorf("the format has changed within its version:\n%s", got)
	}
}

func TestChangedReceiptsAreRefused(t *testing.T) {
	text := sample(t).encode(sampleSecret)
	for i := range len(text) {
		other := "A"
		if text[i] == 'A' {
			other = "B"
		}
		for _, changed := range []string{text[:i], text[:i] + other + text[i+1:], text[:i] + text[i+1:]} {
			if _, err := decode(changed, sampleSecrets); err == nil {
				t.Fatalf("read a receipt that was changed at byte %d", i)
			}
		}
	}
	if _, err := decode(text, []string{"another fleet's"}); !errors.Is(err, errForeign) {
		t.Errorf("under another secret: %v", err)
	}
	if _, err := decode("w9."+text[len(version1):], sampleSecrets); !errors.Is(err, errMalformed) {
		t.Errorf("of a later version: %v", err)
	}
}

// FuzzDecode also signs its input, or it would never get past the MAC.
func FuzzDecode(f *testing.F) {
	c := codec{version: version2}
	c.receipt(recordedSample(f))
	f.Add(c.data)
	f.Add([]byte("w1.AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := decode(string(data), sampleSecrets); err == nil {
			t.Fatal("read a text that nobody signed")
		}
		signed := slices.Concat(data, mac(sampleSecret, version2, data))
		first, err := decode(version2+encoding.EncodeToString(signed), sampleSecrets)
		if err != nil {
			if !errors.Is(err, errMalformed) {
				t.Fatal(err)
			}
			return
		}
		second, err := decode(first.encode(sampleSecret), sampleSecrets)
		if err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
