// Package repository reads a Triton model repository into graphs. Start at Read.
//
// Triton passes whole tensors from model to model, and a Python model may change even the size of the batch. So a
// model's plan is whole: its one row has the tensors as they are on the wire. They are cut into rows only around a
// step that works on rows. An ensemble that has no other steps, and would waste its time on padding, is fused into a
// plan of rows. Every other model gets a second plan, its row view, for the callers who think in rows.
//
// A model goes through these files:
//
//   - folder.go and pbtxt.go read its folder, and overlay.go the binding that may rebind it to a kind.
//   - load.go makes a Model of each version, whose config settings.go and spec.go check and complete.go completes.
//   - graph.go and ensemble*.go make its graph, and rowview.go that of its row view.
//   - backend*.go have the step of a model that is no ensemble, and kind*.go fit a kind's ports to its tensors.
//   - endpoint.go says how doors reach the compiled plans.
//
// control*.go decide which models are loaded, where callers choose that.
package repository
