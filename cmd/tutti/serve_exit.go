package main

import (
	"context"
	"log/slog"
	"os"
	"time"
)

const (
	// closingTime is what a server gets to close its models and flush its telemetry if requests have used up --drain-timeout.
	closingTime = 400 * time.Millisecond
	// lastLogTime bounds the wait for the last line of the log, whose reader may be what is stuck.
	lastLogTime = 100 * time.Millisecond
)

// exitAfterDrain ends the process if it is still there when its time to drain has passed since ctx ended. That holds
// whatever runs: a load, a model that cannot be interrupted, or a Close. Worker processes end along with this one.
// The function that it returns calls that off.
func exitAfterDrain(ctx context.Context, drain time.Duration) (cancel func()) {
	returned := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(drain + closingTime):
			time.AfterFunc(lastLogTime, func() { os.Exit(0) })
			slog.Warn("exiting without having closed everything, since --drain-timeout has passed")
			os.Exit(0)
		}
	})
	return func() {
		stop()
		close(returned)
	}
}
