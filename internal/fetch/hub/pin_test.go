package hub_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
)

func TestPinNamesTheCommit(t *testing.T) {
	h := newFakeHub(t)
	pins := map[string]string{
		"hf://acme/model":              "hf://acme/model@" + oldCommit,
		"hf://models/acme/model/":      "hf://acme/model@" + oldCommit,
		"hf://acme/model@v2/onnx":      "hf://acme/model@" + newCommit + "/onnx",
		"hf://acme/model@refs/pr/7":    "hf://acme/model@" + newCommit,
		"hf://acme/model@" + newCommit: "hf://acme/model@" + newCommit,
	}
	check := func() {
		t.Helper()
		for ref, want := range pins {
			if got, err := hub.New(nil).Pin(t.Context(), ref); got != want || err != nil {
				t.Errorf("%s is pinned as %q (%v), want %s", ref, got, err, want)
			}
		}
	}
	check()

	// The cache's commit holds after a push, since the files come from it.
	h.with(func() { h.refs["main"] = newCommit })
	check()
	t.Setenv("HF_HUB_OFFLINE", "1")
	check()
	wantContent(t, "hf://acme/model@"+oldCommit+"/config.json", "old config")
	_, err := hub.New(nil).Pin(t.Context(), "hf://acme/other")
	wantError(t, err, hub.ErrUnreachable, "HF_HUB_OFFLINE")
}

func TestPinRefusesWhatAMirrorLacks(t *testing.T) {
	h := newFakeHub(t)
	h.with(func() { h.mirror = true })
	_, err := hub.New(nil).Pin(t.Context(), "hf://acme/model@v9")
	wantError(t, err, nil, "check the model's name and revision")
	_, err = hub.New(nil).Pin(t.Context(), "hf://acme")
	wantError(t, err, nil, "expected hf://OWNER/NAME")
}
