//go:build unix

package worker_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestAReloadAndTheCacheKnowTheCodeOnAClasspath(t *testing.T) {
	dir := t.TempDir()
	touch(t, dir, "a.fb", "lib/A.JAR", "lib/org/Loader.class", "lib/org/unread.jar",
		"lib/server.log", "lib/.cache/Worker.class", "lone.jar")
	t.Setenv("JAVA_HOME", dir) // with no JVM, the step's types do for a check
	t.Setenv("TUTTI_CLASSPATH", dir+"/lib/*:"+dir+"/lone.jar")
	for _, keys := range []string{"", fmt.Sprintf(`, classpath: ["%s/lib", "%[1]s/lone.jar"]`, dir)} {
		text := fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: fp32}, outputs: {y: m.y},
			steps: [{name: m, kind: jvm, model: "%s/a.fb", input_types: {x: fp32}, output_types: {y: fp32}%s}]}}}`, dir, keys)
		config, err := configs.Load(t.Context(), "", configs.Options{Text: text, Kinds: []dag.Kind{worker.JVMKind}})
		if err != nil {
			t.Fatal(err)
		}
		got := strings.ReplaceAll(fmt.Sprint(config.Files()), dir+"/", "")
		if want := "[a.fb lib/A.JAR lib/org/Loader.class lone.jar]"; got != want {
			t.Errorf("with the keys %q, the files are %s, want %s", keys, got, want)
		}
	}
}

func TestASavedNormalizerNeedsAChoice(t *testing.T) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(archive.Create("normalizer.bin"))
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	file := testenv.File(t, "model.zip", packed.String())
	t.Setenv("JAVA_HOME", t.TempDir()) // with no JVM, the step's types do for a check
	for _, keys := range []string{"", ", normalize: true", ", normalize: false"} {
		text := fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: fp32}, outputs: {y: m.y},
			steps: [{name: m, kind: jvm, model: %q, input_types: {x: fp32}, output_types: {y: fp32}%s}]}}}`, file, keys)
		_, err := configs.Load(t.Context(), "", configs.Options{Text: text, Kinds: []dag.Kind{worker.JVMKind}})
		if keys == "" {
			dagtest.ExpectError(t, err, "was saved with a normalizer: set normalize to true")
		} else if err != nil {
			t.Errorf("with the keys %q: %v", keys, err)
		}
	}
}
