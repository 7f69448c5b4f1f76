package steps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// video is the step VIDEO_CAPTURE.
type video struct {
	FilePath  string `key:"filePath,required" file:"true" doc:"The video file."`
	OutputKey string `key:"outputKey" doc:"The key of the frame."`
	Loop      bool   `key:"loop" doc:"Starts again after the last frame."`
	Skip      int    `key:"skipFrames" min:"0" max:"1000000" doc:"The number of frames to leave out after each one."`
}

func newVideo() dag.Config { return &video{OutputKey: "image", Loop: true} }

func (c *video) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	if err := refusePlaceholder("filePath", c.FilePath); err != nil {
		return dag.Signature{}, err
	}
	path, err := c.find(ctx, site)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("filePath", "%w", err)
	}

	// The prefix keeps the name from being read as a protocol, and the list keeps a playlist off the network.
	input := []string{"-protocol_whitelist", "file", "-i", "file:" + path}
	return captureSignature(ctx, func(ctx context.Context, s *capture) error {
		s.source = source{input: input, skip: c.Skip}
		s.key = c.OutputKey
		s.loop = c.Loop

		// Reading the first frame shows now whether ffmpeg can read the file.
		defer s.rewind()
		if _, err := s.next(ctx); err != nil {
			return fmt.Errorf("filePath: %s: %w", c.FilePath, err)
		}
		return nil
	}), nil
}

func (c *video) find(ctx context.Context, site *dag.Site) (string, error) {
	path, err := site.Path(ctx, c.FilePath)
	if err != nil {
		if schemePattern.MatchString(c.FilePath) && !files.IsRemote(c.FilePath) {
			return "", errors.New("expected the path of a file, but got a URL")
		}
		return "", err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	return filepath.Abs(path)
}

// camera is the step FRAME_CAPTURE.
type camera struct {
	Camera    int    `key:"camera" min:"0" doc:"The number of the camera."`
	Width     int    `key:"width" min:"1" max:"65536" doc:"The width that it is asked for."`
	Height    int    `key:"height" min:"1" max:"65536" doc:"The height that it is asked for."`
	OutputKey string `key:"outputKey" doc:"The key of the frame."`
}

func newCamera() dag.Config { return &camera{Width: 640, Height: 480, OutputKey: "image"} }

func (c *camera) Check(ctx context.Context, _ *dag.Site) (dag.Signature, error) {
	input := []string{"-video_size", fmt.Sprintf("%dx%d", c.Width, c.Height)}
	number := strconv.Itoa(c.Camera)
	switch runtime.GOOS {
	case "darwin":
		input = append(input, "-f", "avfoundation", "-framerate", "30", "-i", number+":none")
	case "windows":
		input = append(input, "-f", "vfwcap", "-i", number)
	default:
		input = append(input, "-f", "v4l2", "-i", "/dev/video"+number)
	}
	// The device is opened on first use, since the config that a reload replaces may hold it until then.
	return captureSignature(ctx, func(_ context.Context, s *capture) error {
		s.source = source{input: input, live: true}
		s.key = c.OutputKey
		s.loop = true
		return nil
	}), nil
}

// capture gives each record the next frame of a source.
type capture struct {
	perRecord
	source
	program, key string
	loop         bool

	lock     chan struct{} // guards the fields below, and can be waited for with a context
	ffmpeg   *ffmpegRun    // nil until a frame is asked for
	hadFrame bool          // since ffmpeg last started
}

// captureSignature returns the signature of a capture step. When the step opens, prepare sets its source, key and loop.
func captureSignature(ctx context.Context, prepare func(ctx context.Context, s *capture) error) dag.Signature {
	noteFFmpeg(ctx)
	return statefulSignature(func(ctx context.Context) (dag.Step, error) {
		program, err := findFFmpeg()
		if err != nil {
			return nil, err
		}
		s := &capture{program: program, lock: make(chan struct{}, 1)}
		s.perRecord = s.run
		return s, prepare(ctx, s)
	})
}

func (s *capture) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return in, ctx.Err()
	}
	frame, err := s.next(ctx)
	if err != nil {
		return in, err
	}
	return record.Of(s.key, imageOf(frame)), nil
}

// next returns the next frame, and starts ffmpeg if it is not running.
func (s *capture) next(ctx context.Context) (frame pixels.Image, err error) {
	if s.ffmpeg == nil {
		s.ffmpeg, err = s.start(s.program)
		if err != nil {
			return frame, err
		}
	}

	var more bool
	select {
	case frame, more = <-s.ffmpeg.frames:
	case <-ctx.Done():
		return frame, ctx.Err()
	}
	if more {
		s.hadFrame = true
		return frame, nil
	}

	// ffmpeg has ended.
	err = s.ffmpeg.err
	hadFrame := s.hadFrame
	if s.loop { // also after a failure, so that the next request tries again
		s.rewind()
	}
	switch {
	case !errors.Is(err, io.EOF):
		return frame, err
	case !hadFrame:
		return frame, errors.New("ffmpeg found no frame")
	case !s.loop:
		return frame, errors.New("the video has no more frames, and loop is false")
	}
	return s.next(ctx)
}

// rewind ends ffmpeg, so that the next frame is the first.
func (s *capture) rewind() {
	if s.ffmpeg != nil {
		s.ffmpeg.stop()
	}
	s.ffmpeg = nil
	s.hadFrame = false
}

func (s *capture) Close() error {
	s.rewind()
	return nil
}
