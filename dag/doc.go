// Package dag compiles graphs of steps into plans, and runs them.
//
// A config reader makes a Graph for each ensemble. Compile checks their wiring, types and shapes and returns a Set
// of plans, and Set.Open loads what their steps need. An opened Plan is itself a Step.
//
// # Where to read
//
// To write a kind of step, read step.go, request.go, kind.go and signature.go, and site.go for a kind that reads files.
// A kind that is built on another has Adapt, Subset, SplitInto and Stack to help it. To write a config reader, read
// graph.go.
//
// The other files are named by phase:
//
//	compile*  from a Graph to a Plan; start at builder.build
//	plan*     what a compiled plan holds; plan_node.go has the types that all phases share
//	set*      opening and closing the steps of all plans
//	run*      one request on its way through a plan; start at Plan.Run
//	stream*   answers that leave in chunks while a step still works
//	cache*    what package cache needs to know of a step: its fingerprint, its version, and whether it drifts
//	reload*   which open steps the next config may take over
//
// # Terms
//
//   - A row is one item of a request, such as a text. Its tensors have no batch axis.
//   - A slice is some of a large request's rows, which go through the plan together.
//   - A piece is one of the rows that a FanOut step makes of a row. A Gather step joins them again.
//   - A level is a list of rows that steps run on: those of the request, or the pieces that one step has made.
//   - A chunk is a part of a streamed answer. A follower is a step that takes an earlier step's chunks as they come.
//   - A fault is a mistake in a config, as opposed to an error of a request.
//   - Marks say which parts of a text a template wrote, so that a tokenizer finds control tokens only there.
//   - A step drifts if its answers may change unseen, as a remote model's do. A sketch is a digest of such an answer.
//   - A door is a protocol by which requests come in, such as REST or Kafka. The doors are under package gateway.
package dag
