package watch

const (
	// firstRetry and lastRetry bound the polls between two reports of one state.
	firstRetry = 8
	lastRetry  = 256
)

// Remote follows the state of files on a server. Its zero value has seen no change. It is for one goroutine at a time.
type Remote struct {
	last     string
	polls    int // how many more must find the same state before it is reported
	interval int
}

// Changed takes what a poll has found, which is "" if the files are those in use. It reports a change once two polls in a
// row find the same, so that an upload of several files is not read half-way. A change that is still there afterwards is
// reported again, ever more rarely, since its download may have failed.
func (r *Remote) Changed(state string) bool {
	if state == "" || state != r.last {
		*r = Remote{last: state, polls: 1, interval: firstRetry}
		return false
	}
	r.polls--
	if r.polls > 0 {
		return false
	}
	r.polls = r.interval
	r.interval = min(2*r.interval, lastRetry)
	return true
}
