package client

import (
	"errors"
	"testing"

	"github.com/tutti-gateway/tutti/kserve"
)

// An error on a stream has no status, so its words are all that there is.
func TestAServerThatDrainsIsNotReady(t *testing.T) {
	for _, message := range []string{
		"Server exiting",
		"Server is stopping to serve requests.",
		"Server is stopping, scheduler for model has stopped accepting new inference requests",
		"GRPC server is shutting down and has stopped accepting new requests.",
	} {
		if err, _ := errors.AsType[*kserve.Error](serverError(kserve.Unknown, message)); err.Code != kserve.NotReady || !err.NotRun {
			t.Errorf("%s: %+v", message, *err)
		}
	}
	if err, _ := errors.AsType[*kserve.Error](serverError(kserve.Unknown, "the database system is shutting down")); err.NotRun {
		t.Errorf("an error that a model has sent itself: %+v", *err)
	}
	const own = "Failed to process the request(s) for model instance 'm_0', message: OSError: the database is shutting down"
	for _, code := range []kserve.Code{kserve.Unknown, kserve.Internal} {
		if err, _ := errors.AsType[*kserve.Error](serverError(code, own)); err.NotRun {
			t.Errorf("a model's own words: %+v", *err)
		}
	}
}
