// Package konduit has the doors of Konduit Serving: its /predict, static content and custom endpoints, and its gRPC
// method. The doors for Kafka and MQTT have an option for its payloads.
package konduit

import (
	"context"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/payload"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// door is the name in metrics.
const door = "konduit"

// answer runs the pipeline on a record, and writes the result.
func answer(ctx context.Context, lease gateway.Lease, in record.Record, out payload.RecordFormat) ([]byte, error) {
	req, err := payload.RecordRequest(lease.Plan, in)
	if err != nil {
		return nil, err
	}
	rows, err := lease.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	return out.Reply(ctx, rows)
}
