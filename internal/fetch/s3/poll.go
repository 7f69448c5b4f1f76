package s3

import (
	"context"
	"fmt"
	"slices"
)

// Poll asks the buckets again for all that the client has asked them, and changes nothing in it. It returns "" if a new
// reading would find the same, and otherwise a text that stands for what the buckets have now.
func (c *Client) Poll(ctx context.Context) (string, error) {
	buckets := c.allBuckets()
	if c.offline != "" || len(buckets) == 0 {
		return "", nil
	}
	var state []any
	changed := c.wasCutShort()
	for _, b := range buckets {
		for _, before := range b.learned() {
			now, err := b.poll(ctx, before.Key)
			if err != nil {
				return "", fmt.Errorf("%s: %w", b.ref(before.Key), markUnreachable(err))
			}
			changed = changed || !slices.Equal(now.Objects, before.Objects)
			state = append(state, now.Objects)
		}
	}
	if !changed {
		return "", nil
	}
	return digest(state...), nil
}

// poll asks for a key in silence. After a failure the next poll reads the settings again, since the credentials in a
// file may have been replaced.
func (b *bucket) poll(ctx context.Context, key string) (listing, error) {
	b.polling.Lock()
	defer b.polling.Unlock()
	if b.poller == nil {
		s, err := loadSettings(ctx)
		if err != nil {
			return listing{}, err
		}
		b.poller = newRemote(b.bucketName, s, nil, false)
	}
	found, err := b.poller.ask(ctx, key)
	if err != nil {
		b.poller.transport.CloseIdleConnections()
		b.poller = nil
	}
	return found, err
}
