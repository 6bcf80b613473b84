package proxy

import (
	"bytes"
	"io"
	"net/http"

	"github.com/weir/weir/internal/cost/llm"
	"github.com/weir/weir/internal/enforce"
)

// maxComplaint is how much of an error is searched for its cause.
const maxComplaint = 8 << 10

// sendAsking sends a call to which Weir has added a request for its usage. If the server refuses that, the call goes
// again without it. Nothing is remembered, or one model of a gateway could turn off the usage of the rest.
func (t *transport) sendAsking(r *http.Request, j *enforce.Judgement) (*http.Response, error) {
	original, free := j.Request.KeepBody()
	defer free()
	response, err := t.sendHolding(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusBadRequest && response.StatusCode != http.StatusUnprocessableEntity {
		return response, nil
	}
	complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // the next read meets any error again
	if !llm.BlamesAsking(complaint) {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(complaint), response.Body), response.Body}
		return response, nil
	}
	_ = response.Body.Close() // the answer is dropped
	again := r.Clone(r.Context())
	again.URL = response.Request.URL // of the host that answered
	body, length := j.LLM.WithoutAsking(original)
	again.Body = io.NopCloser(body)
	again.ContentLength = length
	again.TransferEncoding = nil
	return t.sendHolding(again)
}
