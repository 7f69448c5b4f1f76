package library

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/filelock"
	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

// keptMembers matches what is kept of a wheel: the libraries, and the notices that must go with them.
var keptMembers = regexp.MustCompile(
	`^onnxruntime/(capi/(libonnxruntime[\w.]*|onnxruntime\w*\.dll)|LICENSE|ThirdPartyNotices\.txt|Privacy\.md)$`,
)

// install returns the wheel's library from the cache, and puts it there first if need be.
func (w wheel) install(ctx context.Context, out io.Writer) (Library, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return Library{}, err
	}
	dir := filepath.Join(cache, "tutti", w.project()+"-"+version+"-"+w.platform)
	if lib, ok := w.installed(dir); ok {
		return lib, nil
	}
	unlock, err := filelock.Lock(ctx, dir+".lock", func() { progress.Say(out, "Waiting for another download of ONNX Runtime") })
	if err != nil {
		return Library{}, err
	}
	defer unlock()
	if lib, ok := w.installed(dir); ok {
		return lib, nil
	}

	// The work is done beside dir, so that one rename publishes it. A killed process may have left some.
	work := dir + ".incomplete"
	if err := errors.Join(os.RemoveAll(work), os.RemoveAll(dir), os.Mkdir(work, 0o777)); err != nil {
		return Library{}, err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := w.download(ctx, work, out); err != nil {
		return Library{}, err
	}
	unpacked := filepath.Join(work, "unpacked")
	if err := w.unpack(filepath.Join(work, w.fileName()), unpacked); err != nil {
		return Library{}, err
	}
	if err := os.Rename(unpacked, dir); err != nil {
		return Library{}, err
	}
	return locate(dir)
}

func (w wheel) installed(dir string) (Library, bool) {
	lib, err := locate(dir)
	return lib, err == nil && lib.GPU == w.gpu
}

// download has pip put the wheel in dir, so that the user's index, proxy and credentials apply.
func (w wheel) download(ctx context.Context, dir string, out io.Writer) error {
	pip, err := findPip(ctx)
	if err != nil {
		return err
	}
	cmd := pipCommand(ctx, pip, "download", "--quiet", "--no-deps", "--no-cache-dir", "--disable-pip-version-check",
		"--only-binary=:all:", "--implementation=cp", "--python-version="+pythonVersion, "--abi="+pythonABI, "--platform="+w.platform,
		"--dest="+dir, w.project()+"=="+version)
	cmd.Env = append(cmd.Env, "TMPDIR="+dir) // the growing file can be watched there, and is cleared with the rest

	stop := trackProgress(progress.Download(out, w.project()+" "+version, w.size), dir)
	output, err := cmd.CombinedOutput()
	stop()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		return fmt.Errorf("pip download failed (%w):\n%s", err, strings.Join(lines[max(0, len(lines)-4):], "\n"))
	}
	return nil
}

// findPip returns the first way to start pip that works: a version manager's shim may be on PATH and fail.
func findPip(ctx context.Context) ([]string, error) {
	for _, pip := range [][]string{{"pip3"}, {"pip"}, {"python3", "-m", "pip"}, {"python", "-m", "pip"}, {"py", "-m", "pip"}} {
		if pipCommand(ctx, pip, "--version").Run() == nil {
			return pip, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return nil, errors.New("it comes by pip, and there is no pip on PATH")
}

func pipCommand(ctx context.Context, pip []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, pip[0], slices.Concat(pip[1:], args)...)
	// Nothing is installed, so no virtual environment is called for. The safe path keeps the working folder's modules out.
	cmd.Env = append(os.Environ(), "PIP_REQUIRE_VIRTUALENV=0", "PYTHONSAFEPATH=1")
	cmd.WaitDelay = time.Second
	return cmd
}

// trackProgress moves a bar with the size of the wheel that grows below dir, until stop ends both.
func trackProgress(bar progress.Bar, dir string) (stop func()) {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer bar.Done()
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			showSize(bar, dir)
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

func showSize(bar progress.Bar, dir string) {
	growing, _ := fs.Glob(os.DirFS(dir), "*/*.whl")
	for _, name := range growing {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			bar.Set(info.Size())
		}
	}
}

// unpack checks a wheel against its pinned digest, and then writes keptMembers to a new folder.
func (w wheel) unpack(file, dir string) error {
	f, err := os.Open(file)
	if err != nil {
		return fmt.Errorf("pip did not fetch Microsoft's %s: %w", w.fileName(), err)
	}
	defer func() { _ = f.Close() }()
	digest := sha256.New()
	size, err := io.Copy(digest, f)
	if err != nil {
		return err
	}
	if sum := hex.EncodeToString(digest.Sum(nil)); sum != w.sha256 {
		return fmt.Errorf("the %s that pip fetched is not Microsoft's, and was discarded: its SHA-256 is %s, expected %s",
			w.fileName(), sum, w.sha256)
	}
	archive, err := zip.NewReader(f, size)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	for _, member := range archive.File {
		if keptMembers.MatchString(member.Name) {
			if err := extract(member, filepath.Join(dir, path.Base(member.Name))); err != nil {
				return err
			}
		}
	}
	return nil
}

func extract(member *zip.File, to string) error {
	r, err := member.Open()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	f, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = f.ReadFrom(r)
	return errors.Join(err, f.Sync(), f.Close())
}
