package pool

import "context"

// Protocol is a backend's side of a pool. Its methods are called concurrently.
type Protocol interface {
	// Connect returns the client of a new server, which must dial with Server.Dial. Connect must not block.
	Connect(server *Server) Conn
	// Classify says what a non-nil error of Conn.Live or Call.Send means.
	Classify(err error) Failure
	// ServersChanged is called after a server has joined or left Pool.Servers.
	ServersChanged()
}

// Conn is a backend's client of one server.
type Conn interface {
	// Live makes one health check. Two may be under way at once.
	Live(ctx context.Context) (bool, error)
	// CloseIdleConnections makes the next request use a new connection.
	CloseIdleConnections()
	// Refresh learns what the server offers. It is called when the server comes up, then every Options.Refresh and
	// after Server.RefreshSoon, one call at a time. Its context ends when the server stops answering.
	Refresh(ctx context.Context)
	// Forget drops what Refresh has learned, since the server has gone down.
	Forget()
	// Close is called once, when the server has left the pool and has no calls.
	Close()
}

// Failure is what an error means for retries and for a server's health. The zero value is a success.
type Failure struct {
	Class Class
	// Label names the error in metrics and spans.
	Label string
	// NotRun says that the server certainly did not act on the call.
	NotRun bool
	// Raised says that a ModelError is known to come from the model's own code.
	Raised bool
}

// Class groups the errors that a pool treats alike.
type Class uint8

// The classes.
const (
	// Success is the class of a nil error.
	Success Class = iota
	// BadRequest says that the call is at fault, so no other server would do better.
	BadRequest
	// ModelError says that the model failed on the call. That is its verdict, unless it is broken on this server.
	ModelError
	// SharedError is a ModelError that another call on the replica had too, so either may be its cause.
	// The pool finds that out: see Reply.MayBeShared.
	SharedError
	// Missing says that the server answered, but does not have the model ready.
	Missing
	// Overloaded says that the server is well, but has no room for the call.
	Overloaded
	// Unreachable says that the connection was refused or lost.
	Unreachable
	// Timeout says that a deadline passed.
	Timeout
	// Canceled says that the call's context was cancelled.
	Canceled
	// ServerError is any other failure.
	ServerError
)
