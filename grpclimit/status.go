package grpclimit

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/gate"
	"github.com/weir/weir/internal/web/grpcstatus"
	"github.com/weir/weir/internal/web/problem"
)

// tellQuota uses trailers, because a client that has been sent headers retries nothing.
func tellQuota(ctx context.Context, h http.Header) {
	trailer := make(metadata.MD, len(h))
	for name, values := range h {
		trailer.Set(name, values...)
	}
	_ = grpc.SetTrailer(ctx, trailer) // a caller who has gone cannot be told
}

// refuse returns the status of a call that a limit or the queue turned away.
func refuse(ctx context.Context, r *gate.Refusal) error {
	tellRetry(ctx, r.RetryAfter, r.RequestID)
	return grpcstatus.Refusal{
		HTTPStatus: r.Status, Code: r.Code, Detail: r.Detail, Limit: r.Limit, Violated: r.Violated,
		RetryAfter: r.RetryAfter, DocsURL: r.DocsURL, RequestID: r.RequestID,
	}.Status().Err()
}

// fail returns the status of a call that could not be judged or decided.
func fail(ctx context.Context, fault *gate.Error) error {
	if ctx.Err() != nil {
		return left(ctx)
	}
	tellRetry(ctx, fault.RetryAfter(), fault.RequestID)
	return grpcstatus.OfError((*problem.Error)(fault)).Err()
}

// tellRetry puts the delay in the trailer, with the refusal's id. Only a policy's refusals have one.
func tellRetry(ctx context.Context, retryAfter time.Duration, id string) {
	trailer := metadata.Pairs(grpcstatus.PushbackKey, grpcstatus.Pushback(retryAfter))
	if id != "" {
		trailer.Set("x-request-id", id)
	}
	_ = grpc.SetTrailer(ctx, trailer) // as in tellQuota
}

// left returns the status of a call whose context ended before its turn.
func left(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }
