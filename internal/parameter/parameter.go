// Package parameter names the request parameters that speak to the gateway, and not to a step.
package parameter

// Timeout is the one with which a caller sets its own deadline, in milliseconds. It changes no answer.
const Timeout = "timeout_ms"
