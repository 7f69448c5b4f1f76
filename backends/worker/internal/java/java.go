// Package java holds the program of a JVM worker, and compiles it against the user's jars.
package java

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

//go:embed *.java
var sources embed.FS

//go:embed pom.xml
var pom []byte

// ErrMissing marks the lack of a JDK or of the jars.
var ErrMissing = errors.New("the JVM worker cannot be built")

// Worker is the compiled program.
type Worker struct {
	// Java is the path of the JVM.
	Java      string
	classpath string
}

// Prepare finds the JVM of JAVA_HOME or else on PATH, and compiles the worker into the folder cache unless it is there.
// A folder of the classpath stands for its classes and its jars.
func Prepare(ctx context.Context, classpath []string, cache string) (w Worker, err error) {
	name := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		name = filepath.Join(home, "bin", name)
	}
	w.Java, err = exec.LookPath(name)
	if err != nil {
		return w, fmt.Errorf("%w, as there is no %s", ErrMissing, name)
	}
	entries := expand(classpath)
	if len(entries) == 0 {
		return w, fmt.Errorf("%w, as there are no jars in %s", ErrMissing, strings.Join(classpath, " or "))
	}
	sum := sha256.New()
	for _, path := range append([]string{w.Java}, Code(classpath)...) {
		if info, err := os.Stat(path); err == nil {
			_, _ = fmt.Fprintln(sum, path, filestamp.Of(info))
		}
	}
	files, _ := fs.Glob(sources, "*") // what is embedded can be read
	for _, file := range files {
		source, _ := sources.ReadFile(file)
		sum.Write(source)
	}
	classes := filepath.Join(cache, fmt.Sprintf("worker-%x", sum.Sum(nil)[:12]))
	w.classpath = strings.Join(append([]string{classes}, entries...), string(filepath.ListSeparator))
	if _, err := os.Stat(classes); err == nil {
		return w, nil
	}
	return w, w.compile(ctx, files, classes)
}

// expand returns the entries that exist, with the jars in each folder. It takes Java's FOLDER/* too.
func expand(classpath []string) (entries []string) {
	for _, path := range classpath {
		path, _ = filepath.Abs(strings.TrimSuffix(path, "*")) // without a working directory, it is not found below
		if _, err := os.Stat(path); err != nil {
			continue
		}
		entries = append(entries, path)
		inside, _ := os.ReadDir(path) // a jar has none
		for _, entry := range inside {
			if strings.EqualFold(filepath.Ext(entry.Name()), ".jar") {
				entries = append(entries, filepath.Join(path, entry.Name()))
			}
		}
	}
	return entries
}

// Code returns the jars and the files of classes that a classpath stands for.
func Code(classpath []string) (files []string) {
	for _, entry := range expand(classpath) {
		if info, err := os.Stat(entry); err == nil && !info.IsDir() {
			files = append(files, entry)
			continue
		}
		_ = fs.WalkDir(os.DirFS(entry), ".", func(path string, found fs.DirEntry, _ error) error { // Java cannot read what this cannot
			switch {
			case path != "." && found.IsDir() && found.Name()[0] == '.': // no package is named so, and the worker's own cache may lie there
				return fs.SkipDir
			case filepath.Ext(path) == ".class":
				files = append(files, filepath.Join(entry, path))
			}
			return nil
		})
	}
	return files
}

func (w Worker) compile(ctx context.Context, files []string, classes string) error {
	if err := os.MkdirAll(filepath.Dir(classes), 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(classes), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial) //nolint:errcheck // it is gone if all went well
	if err := os.CopyFS(partial, sources); err != nil {
		return err
	}
	args := []string{"-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main", "-nowarn", "-proc:none", "-implicit:none", "-cp", w.classpath, "-d", "."}
	cmd := exec.CommandContext(ctx, w.Java, append(args, files...)...)
	cmd.Dir = partial
	if output, err := cmd.CombinedOutput(); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("%w (%s: %s)", ErrMissing, w.Java, firstFault(string(output), err))
	}
	if err := os.Rename(partial, classes); err != nil && !errors.Is(err, os.ErrExist) { // another model may have been faster
		return err
	}
	return nil
}

func firstFault(output string, exit error) string {
	for line := range strings.Lines(output) {
		for _, mark := range []string{"error: ", "Exception: ", "Unrecognized "} {
			if _, fault, found := strings.Cut(line, mark); found {
				return strings.TrimSpace(fault)
			}
		}
	}
	return exit.Error()
}

// Command returns the command of a worker. The name is only for those who list processes.
func (w Worker) Command(name string) *exec.Cmd {
	return exec.Command(w.Java,
		"--add-opens=java.base/java.io=ALL-UNNAMED", // Java has no other way to use an inherited socket
		"-XX:+UseSerialGC", "-XX:ErrorFile="+filepath.Join(os.TempDir(), "tutti-jvm-%p.log"),
		"-cp", w.classpath, "tutti.Worker", "tutti-worker", name)
}

// InstallCommand writes a Maven project into the folder cache, and returns the command that puts its jars into cache/jars.
func InstallCommand(cache string) string {
	path := filepath.Join(cache, "pom.xml")
	if os.MkdirAll(cache, 0o700) == nil {
		_ = os.WriteFile(path, pom, 0o600) // otherwise Maven will say that it is not there
	}
	platform := strings.NewReplacer("darwin", "macosx", "amd64", "x86_64").Replace(runtime.GOOS + "-" + runtime.GOARCH)
	return fmt.Sprintf(`mvn -f "%s" "-Djavacpp.platform=%s"`, path, platform)
}
