package e2e_test

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/gateway/access"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// manual returns the text of each page, by its path from the root.
func manual(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[strings.TrimPrefix(path, "../")] = string(text)
	}
	return pages
}

func blocksOf(page, languages string) (blocks []string) {
	for _, found := range regexp.MustCompile("(?s)```(?:"+languages+")\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, found[1])
	}
	return blocks
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for name, text := range pages {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(prose, -1) {
			path, anchor, _ := strings.Cut(link[1], "#")
			path = filepath.Join(filepath.Dir(name), path)
			if strings.HasPrefix(link[1], "#") {
				path = name
			}
			var anchors []string
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(pages[path], -1) {
				anchors = append(anchors,
					strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
			}
			if _, err := os.Stat(filepath.Join("..", path)); err != nil || anchor != "" && !slices.Contains(anchors, anchor) {
				t.Errorf("%s: %s leads nowhere", name, link[1])
			}
		}
	}
}

// readersFolder returns a folder with the files that the manual speaks of.
func readersFolder(t *testing.T, redis string) string {
	t.Helper()
	dir := t.TempDir()
	id := newIdentity(t)
	tokenizer, err := os.ReadFile(testenv.Hub(t, minilm+"tokenizer.json"))
	config := fmt.Sprintf(`{version: 1, cache: {redis: %q}, `+
		`ensembles: {embed: {cache: true, inputs: {text: string}, outputs: {text: text}}}}`, redis)
	for name, content := range map[string]string{
		"app.yaml": config, "config.yaml": config, "tutti.yaml": config, "access.yaml": accessFile, "tls.crt": id.cert, "tls.key": id.key,
		"tokenizer.json": string(tokenizer), "keys.json": `{"keys": []}`, "documents.jsonl": `{"id": "a", "text": "A document."}`,
		"inbox/1.txt": "Where is the parcel? 😡\r\n\r\nOn Monday, Support wrote:\r\n" +
			"> You were charged twice.\r\n> Here is your refund.\r\n",
		"inbox/2.txt": "{7} " + strings.Repeat("The weather was warm.\r\n", 60) + "I forgot my password, and my account is locked.",
	} {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	err = errors.Join(err, os.CopyFS(filepath.Join(dir, "configs", "examples"), os.DirFS(examples)))
	if err := errors.Join(err, os.CopyFS(filepath.Join(dir, "model_repository"), os.DirFS(examples+"overlay/models"))); err != nil {
		t.Fatal(err)
	}
	return dir
}

// closedPort returns an address on loopback that stands in for the hosts of the manual.
func closedPort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
	return listener.Addr().String()
}

func TestTheManualsConfigsAreSound(t *testing.T) {
	needMiniLM(t)
	nowhere := closedPort(t)
	checked := 0
	t.Setenv("REDIS_URL", "redis://"+nowhere)
	t.Setenv("SEARCH_KEY", strings.Repeat("s", 16))
	t.Setenv("INDEXER_KEY", strings.Repeat("i", 16))
	dir := readersFolder(t, "")
	for name, page := range manual(t) {
		for _, script := range blocksOf(page, "python") {
			if file, ok := strings.CutPrefix(strings.SplitN(script, "\n", 2)[0], "# "); ok {
				replace(t, filepath.Join(dir, file), script)
			}
		}
		for _, block := range blocksOf(page, "yaml") {
			checkManualConfig(t, dir, name, block, nowhere)
			checked++
		}
	}
	if checked < 10 {
		t.Errorf("only %d configs were found", checked)
	}
}

// checkManualConfig checks a YAML block of the named page, with nowhere as the address of each of its servers.
func checkManualConfig(t *testing.T, dir, name, block, nowhere string) {
	t.Helper()
	block = regexp.MustCompile(`key_set: \S+`).ReplaceAllString(block, "key_set: keys.json")
	block = regexp.MustCompile(`(grpc|http|redis)://[\w.:-]+`).ReplaceAllString(block, "$1://"+nowhere)
	path := filepath.Join(dir, "block.yaml")
	replace(t, path, block)
	switch {
	case name == "docs/access.md":
		guard, err := access.Open(path)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		guard.Close()
	case strings.HasPrefix(block, "- "): // steps, whose wires and files are the reader's
		replace(t, path, "version: 1\nensembles:\n  e:\n    steps:\n"+regexp.MustCompile(`(?m)^`).ReplaceAllString(block, "      "))
		if faults := tutti(t, "", "check", path).stderr; regexp.MustCompile(`unknown (key|kind|value)|expected a`).MatchString(faults) {
			t.Errorf("%s: %s", name, faults)
		}
	default:
		if !strings.Contains(block, "version: 1\n") {
			replace(t, path, "version: 1\n"+block)
		}
		if got := tutti(t, "", "check", path); got.code != 0 {
			t.Errorf("%s:\n%s\n%s", name, block, got.stderr)
		}
	}
}

// servedFor gives the config that a curl is meant for, where its page has started no server.
var servedFor = map[string]string{"/rerank": "rerank.yaml", "The house is small": "translate.yaml"}

// commandsOf returns a page's lines of tutti and curl. It leaves out the blocks that need another program first.
func commandsOf(page string) (commands []string) {
	for _, block := range blocksOf(strings.ReplaceAll(page, "\\\n", ""), "sh|console") {
		if regexp.MustCompile(`(?m)^(go run|optimum-cli|docker) `).MatchString(block) {
			continue
		}
		block = strings.ReplaceAll(block, "\n{", "  # {") // an answer on the next line
		for _, found := range regexp.MustCompile(`(?m)^(?:\$ )?(?:bin/)?((?:tutti|curl) .*)`).FindAllStringSubmatch(block, -1) {
			commands = append(commands, found[1])
		}
	}
	return commands
}

func TestTheManualsCommandsWork(t *testing.T) {
	needMiniLM(t)
	if _, err := exec.LookPath("curl"); err != nil {
		testenv.Missing(t, "curl is not installed")
	}
	redis := testenv.Redis(t)
	t.Setenv("REDIS_URL", redis.URL)
	t.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	for name, page := range manual(t) {
		commands := commandsOf(page)
		if commands == nil || name == "docs/deploy.md" { // which needs the demo
			continue
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			dir := readersFolder(t, redis.URL)
			t.Chdir(dir)
			if strings.Contains(page, "./model_repository") {
				writeModelRepository(t)
			}
			runManualCommands(t, commands, redis.URL)
		})
	}
}

// runManualCommands runs the commands of one page in order.
func runManualCommands(t *testing.T, commands []string, redisURL string) {
	t.Helper()
	var s *server
	for _, command := range commands {
		command, comment, _ := strings.Cut(command, "  # ")
		if arguments, ok := strings.CutPrefix(command, "tutti serve"); ok {
			s = serveOnLoopback(t, strings.Fields(arguments))
			continue
		}
		if strings.HasPrefix(command, "curl") {
			s = serverForCurl(t, s, command)
			address, _ := url.Parse(s.url)
			command = strings.Replace(command, "localhost:8000", address.Host, 1) + " --fail-with-body --silent"
		}
		command = regexp.MustCompile(`redis://\S+`).ReplaceAllString(command, redisURL)
		out, err := exec.CommandContext(t.Context(), "sh", "-c", command).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v\n%s", command, err, out)
		}
		// A comment of one word, or of JSON, is the answer.
		answer, _, _ := strings.Cut(strings.TrimSpace(comment), "...")
		if strings.HasPrefix(answer, "{") || !strings.Contains(answer, " ") {
			expectParts(t, string(out), answer)
		}
	}
}

// writeModelRepository puts a model repository in the place of the working folder's config.
func writeModelRepository(t *testing.T) {
	t.Helper()
	// One model that loads with no weights, since a server with none ends.
	folder := filepath.Join("model_repository", "same")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(testenv.ONNX(t, "g (float[N] x) => (float[N] y) { y = Neg(x) }"))
	_ = os.Mkdir(filepath.Join(folder, "1"), 0o700)
	replace(t, filepath.Join(folder, "1", "model.onnx"), string(data))
	_ = os.Remove("tutti.yaml")
}

// serverForCurl returns the server that a curl is meant for. s is the page's last server, or nil.
func serverForCurl(t *testing.T, s *server, command string) *server {
	t.Helper()
	for sign, config := range servedFor {
		if strings.Contains(command, sign) {
			s = serve(t, filepath.Join(testenv.Root(), "configs", "examples", config))
		}
	}
	if s == nil || strings.Contains(command, "triage") {
		s = serve(t)
	}
	return s
}

// serveOnLoopback starts a command of the manual on free ports of loopback, whichever addresses it names.
func serveOnLoopback(t *testing.T, arguments []string) *server {
	t.Helper()
	for i := 0; i+1 < len(arguments); i++ {
		switch flag := arguments[i]; {
		case flag == "--http" || flag == "--grpc" || flag == "--metrics":
			arguments[i+1] = "127.0.0.1:0"
		case strings.HasSuffix(flag, "-address") || strings.HasSuffix(flag, "-port"):
			arguments[i] = flag[:strings.LastIndex(flag, "-")]
			arguments[i+1] = "127.0.0.1:0"
		}
	}
	return serve(t, arguments...)
}
