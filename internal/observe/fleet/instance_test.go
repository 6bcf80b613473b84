package fleet

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weir/weir/internal/enforce"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/web/request"
)

func TestOthersSeeAnInstanceThatIsNotReady(t *testing.T) {
	f := &rigs{t: t, url: redistest.Start(t).URL()}
	a := f.start("a", quotaPolicy)
	b := f.start("b", quotaPolicy)
	for _, starting := range []bool{true, false} {
		b.starting.Store(starting)
		f.pass(2)
		equal(t, "b is starting", a.view().Instances[1].Starting, starting)
	}
}

func TestRequestsThatAreTurnedAwayUnjudgedAreRefusals(t *testing.T) {
	f := &rigs{t: t}
	a := f.start("a", "identify: {required: true, sources: [{lookup: {url: 'http://lookup.invalid'}}]}\n"+quotaPolicy)
	left, leave := context.WithCancel(t.Context())
	leave()
	for _, ctx := range []context.Context{t.Context(), t.Context(), left} {
		req, _ := request.FromHTTP(httptest.NewRequest(http.MethodGet, "/", nil)) // with no credential to look up
		if a.enforcer.Admit(ctx, &req, new(enforce.Admission)) == nil {
			t.Fatal("an anonymous request was judged")
		}
	}
	f.pass(2)
	v := a.view()
	equal(t, "total", v.Traffic.Total, counts{Refused: 2})
	want := callerRow{"ip=192.0.2.1", false, "anonymous", "identity_required", 2}
	equal(t, "callers", v.Traffic.Refused.Callers, []callerRow{want})
}

func TestMeanRoundTripIsOfTheLastMinute(t *testing.T) {
	var r roundTrips
	var now time.Time
	var took, mean time.Duration
	var answered int64
	for _, each := range []time.Duration{time.Millisecond, 80 * time.Millisecond} {
		for range time.Minute / reportGap {
			now = now.Add(reportGap)
			took += each
			answered++
			mean = r.mean(now, took, answered)
		}
		equal(t, "mean", mean, each)
	}
	equal(t, "mean when idle", r.mean(now.Add(time.Minute), took, answered), 0)
}
