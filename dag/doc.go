// Package dag compiles graphs of steps into plans, and runs them.
//
// A config reader makes a Graph for each ensemble. Compile checks their wiring, types and shapes and returns a Set
// of plans, and Set.Open loads what their steps need. An opened Plan is itself a Step.
//
// To write a kind of step, read step.go, request.go, kind.go and signature.go. A kind that is built on another has
// Adapt, Subset, SplitInto and Stack to help it.
//
// The other files are named by phase:
//
//	compile*  from a Graph to a Plan; start at builder.build
//	set*      opening and closing the steps of all plans
//	run*      one request on its way through a plan; start at Plan.Run
//	stream*   answers that leave in chunks while a step still works
//	cache*    what package cache needs to know of a step: its fingerprint, its version, and whether it drifts
//	reload*   which open steps the next config may take over
//
// Three words for parts of a request recur. A slice is some of a large request's rows, which go through the plan
// together. A piece is one of the rows that a FanOut step makes of a row. A chunk is a part of a streamed answer.
package dag
