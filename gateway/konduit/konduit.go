// Package konduit has the doors of Konduit Serving: its /predict, static content and custom endpoints, and its gRPC
// method. The doors for Kafka and MQTT have an option for its payloads, which MessageCodec reads and writes.
//
// Start at Middleware for HTTP, and at RegisterGRPC for gRPC.
package konduit

import (
	"context"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// door is the door's name in metrics.
const door = "konduit"

// runPipeline runs the pipeline on a record, and returns the result in an encoding.
func runPipeline(ctx context.Context, lease gateway.Lease, in record.Record, out konduitfile.Encoding) ([]byte, error) {
	req, err := konduitfile.Request(lease.Endpoint(), in)
	if err != nil {
		return nil, err
	}
	rows, err := lease.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	return out.AppendReply(ctx, nil, rows)
}
