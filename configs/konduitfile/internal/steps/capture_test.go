package steps_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func ffmpeg(t *testing.T) string {
	t.Helper()
	program, err := exec.LookPath("ffmpeg")
	if err != nil {
		testenv.Missing(t, "ffmpeg is not installed")
	}
	return program
}

// clip makes a lossless video of five frames, at uneven times. Each pixel of frame i is (i, 100, 200).
func clip(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "clip.mkv")
	var frames []byte
	for i := range byte(5) {
		frames = append(frames, bytes.Repeat([]byte{i, 100, 200}, 6*4)...)
	}
	cmd := exec.Command(ffmpeg(t), "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "6x4", "-i", "pipe:0",
		"-vf", "setpts=N*N*N", "-c:v", "png", path)
	cmd.Stdin = bytes.NewReader(frames)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

func videoStep(path, fields string) string {
	return fmt.Sprintf(`{t: VIDEO_CAPTURE, filePath: %q, %s}`, path, fields)
}

// frames returns the numbers of the next few.
func (p pipeline) frames(t *testing.T, count int) (numbers []byte) {
	t.Helper()
	for range count {
		out, err := p.try(t.Context(), record.Of("ignored", true))
		image, _ := out.Value("image").(record.Image)
		if err != nil || out.Len() != 1 || image.Pixels.String() != "uint8[4,6,3]" ||
			!bytes.Equal(image.Pixels.Raw()[1:3], []byte{100, 200}) {
			t.Errorf("the result is %s, %v", out, err)
			return nil
		}
		numbers = append(numbers, image.Pixels.Raw()[0])
	}
	return numbers
}

func (p pipeline) expectFrames(t *testing.T, want ...byte) {
	t.Helper()
	if got := p.frames(t, len(want)); !bytes.Equal(got, want) {
		t.Errorf("the frames are %v, want %v", got, want)
	}
}

func TestVideoCapture(t *testing.T) {
	path := clip(t)
	open(t, videoStep(path, `skipFrames: 1`)).expectFrames(t, 0, 2, 4, 0, 2)

	p := open(t, videoStep(path, `loop: false`))
	p.expectFrames(t, 0, 1)
	reloaded, err := p.load(t, videoStep(path, `loop: false`))
	must(t, err)
	must(t, p.set.Close())
	reloaded.expectFrames(t, 2, 3, 4)
	for range 2 {
		_, err = reloaded.try(t.Context(), record.Record{})
		dagtest.ExpectError(t, err, `step "s0"`, "no more frames")
	}

	p = open(t, videoStep(path, ``))
	var callers sync.WaitGroup
	got := make([][]byte, 5)
	for i := range got {
		callers.Go(func() { got[i] = p.frames(t, 2) })
	}
	callers.Wait()
	if all := slices.Sorted(slices.Values(slices.Concat(got...))); !bytes.Equal(all, []byte{0, 0, 1, 1, 2, 2, 3, 3, 4, 4}) {
		t.Errorf("five callers got %v", got)
	}
}

func TestAVideosNameStaysText(t *testing.T) {
	path := clip(t)
	t.Chdir(filepath.Dir(path))
	for _, name := range []string{"-version", "concat:a.mkv|b.mkv", "pipe:0", "it's 100%d; [a]"} {
		must(t, os.Link(path, name))
		open(t, videoStep(name, ``)).expectFrames(t, 0)
	}
}

func TestBadVideos(t *testing.T) {
	ffmpeg(t)
	notes := testenv.File(t, "notes.mp4", "not a video")
	refused(t, videoStep("<video_file_path>", ``), "filePath: <video_file_path> is a placeholder")
	refused(t, videoStep("absent.mp4", ``), "filePath: absent.mp4")
	refused(t, videoStep("unknown://stream", ``), "got a URL")
	refused(t, videoStep(t.TempDir(), ``), "is not a file")
	refused(t, videoStep(notes, ``), "notes.mp4", "Invalid data")
	t.Setenv("PATH", t.TempDir())
	refused(t, videoStep(notes, ``), "apt install ffmpeg")
	refused(t, `{t: FRAME_CAPTURE}`, "apt install ffmpeg")
}

// wrapFFmpeg puts a script in its place, which notes its process id and its arguments, and then runs a line of shell.
func wrapFFmpeg(t *testing.T, line string) (noted func() (*os.Process, string)) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the script reads the arguments that ffmpeg has on Linux")
	}
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nreal=%q\necho $$ \"$@\" >%q/noted\n%s\n", ffmpeg(t), dir, line)
	must(t, os.WriteFile(filepath.Join(dir, "ffmpeg"), []byte(script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() (*os.Process, string) {
		text, err := os.ReadFile(filepath.Join(dir, "noted"))
		must(t, err)
		id, args, _ := strings.Cut(string(text), " ")
		number, err := strconv.Atoi(id)
		must(t, err)
		process, err := os.FindProcess(number)
		must(t, err)
		return process, args
	}
}

// There is no camera to test on, so ffmpeg's own endless source stands for the device.
func TestCameraCapture(t *testing.T) {
	noted := wrapFFmpeg(t, `shift 9; exec "$real" -loglevel error -re -f lavfi -i color=red:s=6x4:r=50 "$@"`)
	p := open(t, `{t: FRAME_CAPTURE, camera: 250, width: 6, height: 4, outputKey: frame}`)
	red := func(out record.Record) {
		t.Helper()
		if image, _ := out.Value("frame").(record.Image); image.Pixels.String() != "uint8[4,6,3]" || image.Pixels.Raw()[0] < 250 {
			t.Fatalf("the result is %s", out)
		}
	}
	red(p.ask(t, record.Record{}))
	process, args := noted()
	if !strings.Contains(args, "-video_size 6x4 -f v4l2 -i /dev/video250 ") {
		t.Errorf("the arguments are %s", args)
	}

	must(t, process.Kill())
	var err error
	for err == nil { // some frames were on their way
		_, err = p.try(t.Context(), record.Record{})
	}
	dagtest.ExpectError(t, err, `step "s0"`, "ffmpeg ended with signal: killed")
	red(p.ask(t, record.Record{}))

	process, _ = noted()
	must(t, p.set.Close())
	if process.Signal(syscall.Signal(0)) == nil {
		t.Error("ffmpeg has outlived its step")
	}
}

func TestACallerCanLeaveASilentCamera(t *testing.T) {
	wrapFFmpeg(t, `exec sleep 600`)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := open(t, `{t: FRAME_CAPTURE}`).try(ctx, record.Record{})
	dagtest.ExpectError(t, err, "deadline exceeded")
}

func TestAMissingCameraIsNamed(t *testing.T) {
	wrapFFmpeg(t, `exec "$real" "$@"`)
	_, err := open(t, `{t: FRAME_CAPTURE, camera: 99999}`).try(t.Context(), record.Record{})
	dagtest.ExpectError(t, err, "/dev/video99999", "No such file")
}
