package hub

import "time"

func init() { firstPause = time.Millisecond }
