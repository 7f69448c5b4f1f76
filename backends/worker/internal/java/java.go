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
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
	"github.com/tutti-gateway/tutti/internal/fetch/scratch"
)

//go:embed *.java
var sources embed.FS

//go:embed pom.xml
var pom []byte

// ErrMissing marks the lack of a JDK or of the jars.
var ErrMissing = errors.New("the JVM worker cannot be built")

// Worker is the compiled program of a JVM worker.
type Worker struct {
	// Java is the path of the JVM.
	Java      string
	classpath string
}

// Prepare finds the JVM of JAVA_HOME or else on PATH, and compiles the worker into the folder cache unless it is
// there already. A folder of the classpath stands for its classes and its jars.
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

	files, _ := fs.Glob(sources, "*") // what is embedded can be read
	classes := filepath.Join(cache, fmt.Sprintf("worker-%x", buildDigest(w.Java, classpath, files)))
	w.classpath = strings.Join(append([]string{classes}, entries...), string(filepath.ListSeparator))
	if _, err := os.Stat(classes); err == nil {
		return w, nil
	}
	return w, w.compile(ctx, files, classes)
}

// buildDigest changes whenever the worker must be compiled again: with the JVM, the user's code or the worker's source.
func buildDigest(java string, classpath, sourceFiles []string) []byte {
	sum := sha256.New()
	for _, path := range append([]string{java}, Code(classpath)...) {
		if info, err := os.Stat(path); err == nil {
			_, _ = fmt.Fprintln(sum, path, filestamp.Of(info))
		}
	}
	for _, file := range sourceFiles {
		source, _ := sources.ReadFile(file) // what is embedded can be read
		sum.Write(source)
	}
	return sum.Sum(nil)[:12]
}

// compile builds the source files into the folder classes, which appears only when it is whole.
func (w Worker) compile(ctx context.Context, files []string, classes string) error {
	if err := os.MkdirAll(filepath.Dir(classes), 0o700); err != nil {
		return err
	}
	partial, err := scratch.NewFolder(filepath.Dir(classes))
	if err != nil {
		return err
	}
	defer partial.Remove() //nolint:errcheck // the folder is gone if all went well
	if err := os.CopyFS(partial.Path, sources); err != nil {
		return err
	}

	args := []string{
		"-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main",
		"-nowarn", "-proc:none", "-implicit:none", "-cp", w.classpath, "-d", ".",
	}
	cmd := exec.CommandContext(ctx, w.Java, append(args, files...)...)
	cmd.Dir = partial.Path
	output, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("%w (%s: %s)", ErrMissing, w.Java, firstError(string(output), err))
	}
	if err := os.Rename(partial.Path, classes); err != nil && !errors.Is(err, os.ErrExist) { // another model may have been faster
		return err
	}
	return nil
}

// firstError returns the first error in the compiler's output, or else how the compiler exited.
func firstError(output string, exit error) string {
	for line := range strings.Lines(output) {
		for _, mark := range []string{"error: ", "Exception: ", "Unrecognized "} {
			if _, fault, found := strings.Cut(line, mark); found {
				return strings.TrimSpace(fault)
			}
		}
	}
	return exit.Error()
}

// Command returns the command of a worker. The name only shows in lists of processes.
func (w Worker) Command(name string) *exec.Cmd {
	removeOldCrashLogs(os.TempDir())
	return exec.Command(w.Java,
		"--add-opens=java.base/java.io=ALL-UNNAMED", // Java has no other way to use an inherited socket
		"-XX:+UseSerialGC", "-XX:ErrorFile="+filepath.Join(os.TempDir(), "tutti-jvm-%p.log"),
		"-cp", w.classpath, "tutti.Worker", "tutti-worker", name)
}

// keptCrashLogs is how many of the JVM's reports stay, since a worker that crashes is started again and again.
const keptCrashLogs = 5

var crashLogName = regexp.MustCompile(`^tutti-jvm-\d+\.log$`)

// removeOldCrashLogs reports no error: another process may be doing the same.
func removeOldCrashLogs(folder string) {
	var logs []fs.FileInfo
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !crashLogName.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			logs = append(logs, info)
		}
	}
	slices.SortFunc(logs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range logs[min(keptCrashLogs, len(logs)):] {
		_ = os.Remove(filepath.Join(folder, old.Name()))
	}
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
