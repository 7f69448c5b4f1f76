// Package gateway is the service behind every door: it admits requests, holds them to the limits and runs them.
//
// A door is a package that speaks one protocol, such as gateway/rest. For each request it does this:
//
//	lease, err := service.Admit(caller, ensemble) // who is it, is there room, which plan?
//	defer lease.Release()
//	// Read the body, and decode it to rows with lease.Endpoint().
//	rows, err := lease.Run(ctx, request) // check the rows, run the plan, count the outcome
//	// Encode the rows, or answer the error with HTTPStatus or GRPCCode.
//
// Start reading at lease.go, and go on to run.go. They call on the other files:
//
//   - Who may do what: caller.go, gate.go, grant.go and sites.go.
//   - How much: limits.go for one request, load.go for all together, priority.go and timeout.go.
//   - What a caller is told: explain.go, redact.go, status.go and cacheheaders.go.
//   - What an operator is told: statistics.go and metrics.go.
//
// service.go has the state that all requests share, and reload.go replaces the config under them.
package gateway
