package steps

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/internal/step/needs"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

func findFFmpeg() (string, error) {
	program, err := exec.LookPath("ffmpeg")
	if err != nil {
		return "", errors.New("frames are read by ffmpeg, which is not on PATH: install it, as with `apt install ffmpeg`, " +
			"`brew install ffmpeg` or `winget install ffmpeg`")
	}
	return program, nil
}

// noteFFmpeg has tutti doctor check that ffmpeg runs.
func noteFFmpeg(ctx context.Context) {
	needs.Note(ctx, needs.Program{Name: "ffmpeg", Try: func(ctx context.Context) (string, error) {
		program, err := findFFmpeg()
		if err != nil {
			return "", err
		}
		if output, err := exec.CommandContext(ctx, program, "-version").CombinedOutput(); err != nil {
			return "", fmt.Errorf("ffmpeg ended with %w: %.500s", err, output)
		}
		return program, nil
	}})
}

// source says what ffmpeg reads.
type source struct {
	// input has ffmpeg's arguments, up to and including the value of -i.
	input []string
	// skip is the number of frames left out after each one.
	skip int
	// live drops a frame that nobody has taken when the next comes.
	live bool
}

// ffmpegRun is one run of ffmpeg. If this program dies, ffmpeg ends at its next write.
type ffmpegRun struct {
	// frames is closed when ffmpeg has ended. Then err says why, and is io.EOF if the source had no more.
	frames chan pixels.Image
	err    error
	cancel context.CancelFunc
}

// args returns the arguments with which ffmpeg writes the source's frames to its standard output, as PPM images.
func (s source) args() []string {
	// Frames are numbered as if each took a second, so that none is repeated or dropped to keep a rate.
	filters := fmt.Sprintf("select='not(mod(n,%d))',setpts=N/TB", s.skip+1)
	return slices.Concat(
		[]string{"-nostdin", "-loglevel", "error"},
		s.input,
		[]string{"-map", "0:v:0", "-vf", filters, "-r", "1"},
		[]string{"-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1", "-f", "image2pipe", "pipe:1"},
	)
}

// start runs ffmpeg. The caller must stop the result.
func (s source) start(program string) (*ffmpegRun, error) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, program, s.args()...)
	var stderr tailWriter
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cancel()
		return nil, err
	}

	f := &ffmpegRun{frames: make(chan pixels.Image, 1), cancel: cancel}
	go func() {
		defer close(f.frames)
		defer cancel()
		f.err = f.read(ctx, bufio.NewReader(out), s.live)
		endedByItself := errors.Is(f.err, io.EOF) || errors.Is(f.err, io.ErrUnexpectedEOF)
		if !endedByItself {
			cancel()
		}
		if err := cmd.Wait(); err != nil && endedByItself {
			f.err = fmt.Errorf("ffmpeg ended with %w: %s", err, &stderr)
		}
	}()
	return f, nil
}

// read sends ffmpeg's frames to f.frames, until there is an error to return.
func (f *ffmpegRun) read(ctx context.Context, out *bufio.Reader, live bool) error {
	for {
		frame, err := readFrame(out)
		if err != nil {
			return err
		}
		if live {
			select {
			case <-f.frames:
			default:
			}
		}
		select {
		case f.frames <- frame:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stop ends ffmpeg, and waits until it has exited.
func (f *ffmpegRun) stop() {
	f.cancel()
	for range f.frames { //nolint:revive // it only waits
	}
}

// readFrame reads one PPM image as ffmpeg writes it.
func readFrame(r *bufio.Reader) (frame pixels.Image, _ error) {
	var header []byte
	for range 3 {
		line, err := r.ReadSlice('\n')
		header = append(header, line...)
		if errors.Is(err, io.EOF) && len(header) > 0 {
			return frame, io.ErrUnexpectedEOF
		}
		if err != nil {
			return frame, err
		}
	}

	var width, height int
	if _, err := fmt.Sscanf(string(header), "P6\n%d %d\n255\n", &width, &height); err != nil {
		return frame, errors.New("ffmpeg wrote something other than a frame")
	}
	if err := pixels.CheckSize(width, height); err != nil {
		return frame, err
	}

	frame = pixels.New(width, height, 3)
	_, err := io.ReadFull(r, frame.Pix)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return frame, err
}

// tailWriter keeps the end of what is written to it.
type tailWriter struct{ text []byte }

func (w *tailWriter) Write(p []byte) (int, error) {
	const kept = 512
	w.text = append(w.text, p...)
	w.text = bytes.Clone(w.text[max(0, len(w.text)-kept):])
	return len(p), nil
}

func (w *tailWriter) String() string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(w.text), "")), " ")
}
