package request

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/web/bodyattr"
	"github.com/weir/weir/internal/web/bodymem"
	"github.com/weir/weir/internal/web/problem"
	"github.com/weir/weir/internal/web/readahead"
)

// streamAfter is how long a body of unknown length is waited for. Its sender may want an answer before it sends more.
const streamAfter = 100 * time.Millisecond

// SetBody gives the request a body, which is read only if a limit needs it. A length of -1 is not known.
func (r *Request) SetBody(body io.Reader, length int64) {
	r.body = new(io.NopCloser(body))
	r.bodyLength = length
}

// WithholdBody says that the request has a body which the front can get, but has not. A length of -1 is not known.
func (r *Request) WithholdBody(length int64) {
	r.bodyLength = length
	r.withheld = true
}

// BodyIsWithheld reports whether the front must be asked for the body. One that is too large to be read need not come.
func (r *Request) BodyIsWithheld() bool { return r.withheld && r.bodyLength <= readahead.MaxRead }

// HasBody is false only if the body is known to be empty.
func (r *Request) HasBody() bool { return r.bodyLength != 0 }

func (r *Request) hasStream() bool {
	return r.body != nil && *r.body != nil && *r.body != http.NoBody
}

// onTheWire reports whether the request has a body that its caller is to send to this process.
func (r *Request) onTheWire() bool { return r.origin != nil && r.HasBody() && r.hasStream() }

// BodyIsCostly reports whether it is worth a call to the store to find out that the body need not be read:
// it is not known to be small, or its sender waits to be asked for it.
func (r *Request) BodyIsCostly() bool {
	if r.BodyIsWithheld() {
		return r.bodyLength < 0 || r.bodyLength >= bodymem.Small
	}
	if !r.onTheWire() {
		return false
	}
	if r.bodyLength > readahead.MaxRead { // no limit reads that, but for the start of a GraphQL upload
		return r.Header.Get("Expect") != "" && r.IsMultipart()
	}
	return r.bodyLength < 0 || r.bodyLength >= bodymem.Small || r.Header.Get("Expect") != ""
}

// IsStreaming reports whether the body has no stated length, and has not been read to its end.
func (r *Request) IsStreaming() bool { return r.bodyLength < 0 && (r.ahead == nil || !r.ahead.Ended()) }

// buffered returns the body's buffer. Its memory counts against owner, unless the front had the body already.
func (r *Request) buffered(owner string) *readahead.Body {
	if r.ahead == nil {
		var claim bodymem.Claim
		if r.origin != nil {
			claim = bodymem.Requests.Claim(owner)
		}
		r.ahead = readahead.Wrap(r.body, r.bodyLength, claim)
	}
	return r.ahead
}

// Body reads a body of up to maxSize bytes, in owner's share of memory.
// The handler still gets every byte, even after an error.
func (r *Request) Body(owner string, maxSize int) (*bodyattr.Body, *problem.Error) {
	var data []byte
	var err error
	if r.bodyLength > int64(maxSize) {
		err = readahead.ErrTooLarge
	} else if r.hasStream() {
		data, err = r.buffered(owner).FillTo(maxSize)
	}
	if err != nil {
		return nil, bodyattr.Unreadable(err, maxSize)
	}
	return bodyattr.New(data, r.Method, r.Query, r.Header)
}

// KeepBody returns what [Request.Body] has read, whose memory counts until free is called. Call it before the handler
// reads the body.
func (r *Request) KeepBody() (data []byte, free func()) { return r.ahead.Keep() }

// IsMultipart reports whether the request has a body that is said to be multipart/form-data.
func (r *Request) IsMultipart() bool {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return r.hasStream() && r.HasBody() && strings.EqualFold(strings.TrimSpace(mediaType), "multipart/form-data")
}

// PeekBody returns a reader of a multipart body's start, in owner's share of memory. The handler still gets every byte.
func (r *Request) PeekBody(owner string) io.Reader { return r.buffered(owner).Peek() }

// PassesThrough reports whether the body reaches its handler through this process, so that it can be filtered.
func (r *Request) PassesThrough() bool { return r.origin != nil }

// FilterBody has the handler read the body through filter. Call it after PeekBody, which is not filtered.
func (r *Request) FilterBody(filter func(io.Reader) io.Reader) {
	*r.body = struct {
		io.Reader
		io.Closer
	}{filter(*r.body), *r.body}
}

// WatchForHangUp comes before a wait. It sees to it that the context ends if the caller leaves meanwhile.
func (r *Request) WatchForHangUp(owner string) {
	if r.onTheWire() && readahead.RevealsHangUp(r.origin) {
		r.buffered(owner).Start(r.origin)
	}
}

// Receive waits for as much of the body as can be held. It returns nil if there is no more to come.
// Otherwise the context that it returns lasts for as long as the request depends on its sender.
func (r *Request) Receive(ctx context.Context, owner string) (arriving context.Context) {
	if !r.onTheWire() {
		return nil
	}
	body := r.buffered(owner)
	if r.bodyLength < 0 {
		select {
		case <-body.Start(r.origin):
		case <-time.After(streamAfter):
		}
	} else if readahead.Invites(r.origin) {
		_, _ = body.Fill() // the handler meets any error when it reads
	}
	if body.Ended() {
		return nil
	}
	return body.UntilEnd(ctx)
}

// Release frees what was read of the body. A front that calls [FromHTTP] calls it when the request is over.
func (r *Request) Release() { r.ahead.Release() }
