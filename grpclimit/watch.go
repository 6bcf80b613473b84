package grpclimit

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// watchedStream tells a call what its handler sends.
type watchedStream struct {
	grpc.ServerStream
	call *call
}

func (s watchedStream) Context() context.Context { return s.call.ctx }

func (s watchedStream) SendMsg(message any) error {
	err := s.ServerStream.SendMsg(message)
	if err == nil {
		s.call.noteMessage(message)
	}
	return err
}

func (s watchedStream) SetHeader(md metadata.MD) error {
	s.call.noteMetadata(md)
	return s.ServerStream.SetHeader(md)
}

func (s watchedStream) SendHeader(md metadata.MD) error {
	s.call.noteMetadata(md)
	return s.ServerStream.SendHeader(md)
}

func (s watchedStream) SetTrailer(md metadata.MD) {
	s.call.noteMetadata(md)
	s.ServerStream.SetTrailer(md)
}

// watchedTransport does the same for metadata that is set through the context, as by [grpc.SetTrailer].
type watchedTransport struct {
	grpc.ServerTransportStream
	call *call
}

func (t watchedTransport) SetHeader(md metadata.MD) error {
	t.call.noteMetadata(md)
	return t.ServerTransportStream.SetHeader(md)
}

func (t watchedTransport) SendHeader(md metadata.MD) error {
	t.call.noteMetadata(md)
	return t.ServerTransportStream.SendHeader(md)
}

func (t watchedTransport) SetTrailer(md metadata.MD) error {
	t.call.noteMetadata(md)
	return t.ServerTransportStream.SetTrailer(md)
}
