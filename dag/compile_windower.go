package dag

import "slices"

// A Windower is the Config of a FanOut step whose pieces are windows onto a text.
type Windower interface {
	// WindowedPort names the input that holds the whole text. The output of that name holds one window of it.
	WindowedPort() string
}

// A WindowMerger is the Config of a RowWise step that reads a text at positions which a tokenizer gave. If those come
// from a Windower, they count from the start of the whole text. The step is then given that text, and its flow becomes Gather.
type WindowMerger interface {
	// WindowPorts names the inputs for the text and for the positions in it.
	WindowPorts() (text, positions string)
}

// wireWindows connects a WindowMerger to the whole text, if its positions come from a Windower.
func (b *builder) wireWindows(n *node) {
	merger, ok := n.Config.(WindowMerger)
	if !ok {
		return
	}
	text, positions := merger.WindowPorts()
	windows := n.soleSource(positions).node
	if windows == nil || windows.portsUnknown {
		return
	}
	windower, ok := windows.Config.(Windower)
	if !ok {
		return
	}
	n.wireWhole(text, windows, windower.WindowedPort())
	if !b.gatheredLater(n) {
		n.Flow = Gather
	}
}

// wireWhole wires an input to what a step cuts into windows, unless the config names some other tensor than a window.
func (n *node) wireWhole(input string, windows *node, windowed string) {
	l := &n.links[portIndex(n.Inputs, input)]
	window, _ := windows.outputNamed(windowed)
	if n.namesInput(input) && !slices.Equal(l.from, []outputRef{window}) {
		return
	}
	l.from = windows.links[portIndex(windows.Inputs, windowed)].from
	n.dependencies = nil
	n.dependOn(n.allLinks()...)
}

// gatheredLater reports whether the config asks for a merger's answer for each window. It does if the steps after the
// merger gather every level of pieces, that of the windows too.
func (b *builder) gatheredLater(merger *node) bool {
	depths := map[*node]int{} // how many levels of pieces lie above a step's outputs
	afterMerger := map[*node]bool{merger: true}
	var visit func(n *node)
	visit = func(n *node) {
		if _, seen := depths[n]; seen {
			return
		}
		depths[n] = 0
		for _, earlier := range n.dependencies {
			visit(earlier)
			depths[n] = max(depths[n], depths[earlier])
			afterMerger[n] = afterMerger[n] || afterMerger[earlier]
		}
		switch n.Flow {
		case FanOut:
			depths[n]++
		case Gather:
			depths[n]--
		}
	}
	return slices.ContainsFunc(b.nodes, func(n *node) bool {
		visit(n)
		return n.Flow == Gather && afterMerger[n] && depths[n] == 0
	})
}
