package check

import (
	"slices"
	"testing"

	"github.com/weir/weir/internal/enforce"
)

func TestModelCallIsReservedAndSettledOnItsUsage(t *testing.T) {
	a := newAPI(t, "limits: {tokens: {quota: 10000/month, per: global, cost: llm}}", "")
	const call = `{"method":"POST","path":"/v1/messages","body":{"model":"m","max_tokens":99,"system":"Hi"}}`
	receipt := a.post(200, "/v1/check", call).says(`"remaining":9900`).receipt()
	a.post(400, "/v1/settle", `{"receipt":"`+receipt+`","usage":{"tokens":5}}`).says("usageMetadata")
	a.post(200, "/v1/settle", `{"receipt":"`+receipt+`",
		"usage":{"input_tokens":20,"cache_read_input_tokens":8000,"output_tokens":100}}`)
	a.post(200, "/v1/check", call).says(`"remaining":1780`)
}

func TestUsageIsSettledAtItsModelsPrice(t *testing.T) {
	a := newAPI(t, `prices: {models: {m: {input: $1, output: $10}}}
limits: {budget: {quota: $1/month, per: global, cost: llm}}`, "")
	const call = `{"method":"POST","path":"/v1/messages","body":{"model":"m","max_tokens":1000}}`
	receipt := a.post(200, "/v1/check", call).receipt()
	a.post(200, "/v1/settle", `{"receipt":"`+receipt+`","usage":{"input_tokens":100000,"output_tokens":20000}}`)
	a.post(200, "/v1/check", call).says(`"remaining":0.69`)
}

func TestReceiptWithFreeStatusIsShort(t *testing.T) {
	a := newAPI(t, "limits: {api: {quota: 10/month, per: global, free_status: 304}}", "")
	for _, c := range []struct{ left, status string }{{"9", "304"}, {"9", "305"}, {"8", "599"}, {"7", "200"}} {
		receipt := a.post(200, "/v1/check", `{"path":"/"}`).says(`"remaining":` + c.left).receipt()
		if len(receipt) > 300 {
			t.Errorf("the receipt has %d bytes", len(receipt))
		}
		a.post(200, "/v1/settle", `{"receipt":"`+receipt+`","status":`+c.status+`}`)
	}
}

func TestSettledMoneyIsRecordedAsMoney(t *testing.T) {
	a := newAPI(t, "limits: {budget: {quota: $1/month, per: tenant, cost: $0.10}}", "")
	var told []string
	a.enforcer.Observe(enforce.Observer{Used: func(u enforce.Use) {
		told = append(told, u.Rule.Currency().Format(u.Amount))
	}})
	receipt := a.post(200, "/v1/check", `{"path":"/","attributes":{"tenant":"acme"}}`).receipt()
	a.post(200, "/v1/settle", `{"receipt":"`+receipt+`","cost":{"budget":0.25}}`)
	if want := []string{"$0.10", "$0.15"}; !slices.Equal(told, want) {
		t.Errorf("recorded %q, want %q", told, want)
	}
}
