package web

// The names that some doors still use.
var (
	Words    = ShortMessage
	TakeTime = LiftWriteDeadline
)
