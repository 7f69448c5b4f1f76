//go:build unix

package worker_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/tensor"
)

const caller = each + `
    def ask(self, name, text, **keywords):
        tensor = pb.Tensor("text", np.array([text], object))
        response = pb.InferenceRequest(model_name=name, inputs=[tensor], requested_output_names=[], **keywords).exec()
        return response.error().message() if response.has_error() else response.output_tensors()[0].as_numpy().flat[0]

    def answer(self, request, action, *words):
        if action == "nest":
            return self.ask("main", f"nest {int(words[0]) - 1}") if int(words[0]) else "bottom"
        if action == "meet":  # each instance has a request before any calls
            touch(words[0])
            await_file(words[1])
            return self.ask("main", "nest 0")
        if action == "watch":
            touch(words[0] + ".held")
            while not request.is_cancelled():
                time.sleep(0.005)
            return touch(words[0])
        if action == "hurry":
            return self.ask("main", "watch " + words[0], timeout=1000)
        return self.ask(action, " ".join(words))
`

func TestAModelCallsItself(t *testing.T) {
	plan := open(t, caller, oneString+"instances: 2")
	expect(t, plan, "nest 1", "bottom")
	if got := must(say(t, plan, "nest 2")); !strings.Contains(got, "each of its 2 instances waits") {
		t.Errorf("too deep for its instances: %s", got)
	}
	a := filepath.Join(t.TempDir(), "a")
	b := filepath.Join(t.TempDir(), "b")
	got := together(t, plan, "meet "+a+" "+b, "meet "+b+" "+a)
	if joined := fmt.Sprint(got); strings.Count(joined, "bottom") != 1 || !strings.Contains(joined, "instances waits") {
		t.Errorf("two at once: %q", got)
	}
	if got := must(say(t, plan, "hurry "+a)); !strings.Contains(got, "deadline") {
		t.Errorf("a call with a timeout: %s", got)
	}
}

func TestACallEndsWithItsCaller(t *testing.T) {
	plan := open(t, caller, oneString+"instances: 2")
	path := filepath.Join(t.TempDir(), "cancelled")
	leaveWhen(t, plan, "main watch "+path, path+".held")
	eventually(t, "the inner request was cancelled", exists(path))
}

func TestAModelCallsAnEnsemble(t *testing.T) {
	plan := dagtest.Open(t, config(t, model(t, caller), oneString)+`
  greet:
    inputs: {text: string}
    steps: [{name: t, kind: template, template: "hello {{text}}"}]
    outputs: {text: t.text}
default: main
`, text.TemplateKind, worker.Kind)
	expect(t, plan, "greet you", "hello you")
	if got := must(say(t, plan, "great you")); !strings.Contains(got, `"greet"`) {
		t.Errorf("an unknown model: %s", got)
	}
}

const streamer = each + `
    async def execute(self, requests):
        import asyncio
        sender = requests[0].get_response_sender()
        for word in text_of(requests[0]).split():
            if word == "throw":
                raise ValueError("midway")
            if word == "drop":
                return
            if word == "exit":
                os._exit(1)
            if word == "recurse":
                call = pb.InferenceRequest(model_name="main", inputs=requests[0].inputs(), requested_output_names=[])
                for response in await call.async_exec(decoupled=True):
                    return sender.send(response, pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
            while word.startswith("/") and not os.path.exists(word):
                if sender.is_cancelled():
                    return touch(word)
                await asyncio.sleep(0.005)
            if not word.startswith("/"):
                sender.send(reply(word))
        sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
`

func TestDecoupled(t *testing.T) {
	plan := open(t, streamer, oneString+"decoupled: true")
	stream := func(text string, each func() error) (pieces []string, err error) {
		req := texts(text)
		req.Emit = func(_ int, values []tensor.Tensor) error {
			pieces = append(pieces, tensor.Values[string](values[0])[0])
			return each()
		}
		_, err = dag.Stream(t.Context(), plan, req)
		return pieces, err
	}
	dagtest.Expect(t, plan, `{"text": ["a b c", "", "d"]}`, `{"out": ["abc", null, "d"]}`)

	// The second piece is made only once the first has arrived, and the reader of that holds up no other request.
	path := filepath.Join(t.TempDir(), "go")
	pieces, err := stream("a "+path+" b", sync.OnceValue(func() error {
		expect(t, plan, "x y", "xy")
		return os.WriteFile(path, nil, 0o600)
	}))
	if fmt.Sprint(pieces) != "[a b]" || err != nil {
		t.Errorf("got %q and %v", pieces, err)
	}

	refusal := errors.New("no more")
	if _, err := stream("a "+path+"2", func() error { return refusal }); !errors.Is(err, refusal) {
		t.Errorf("a reader that gives up: %v", err)
	}
	eventually(t, "the model saw that its reader left", exists(path+"2"))

	for text, want := range map[string]string{
		"a throw": "ValueError: midway",
		"a drop":  "without a final response",
		"a exit":  "exit status 1",
	} {
		pieces, err := stream(text, func() error { return nil })
		expectFailure(t, err, dag.Internal, want)
		if fmt.Sprint(pieces) != "[a]" {
			t.Errorf("%s: the pieces are %q", text, pieces)
		}
	}
	_, err = say(t, plan, "recurse")
	expectFailure(t, err, dag.Invalid, "deeper than the limit of 16")
}
