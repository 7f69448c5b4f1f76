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
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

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
	return capturing(ctx, func(ctx context.Context, s *capture) (err error) {
		s.source = source{input: input, skip: c.Skip}
		s.key = c.OutputKey
		s.loop = c.Loop
		defer s.rewind()
		_, err = s.next(ctx)
		if err != nil {
			return fmt.Errorf("filePath: %s: %w", c.FilePath, err)
		}
		return nil
	}), nil
}

func (c *video) find(ctx context.Context, site *dag.Site) (string, error) {
	path, err := site.Path(ctx, c.FilePath)
	if err != nil && scheme.MatchString(c.FilePath) && !hub.IsRef(c.FilePath) {
		return "", errors.New("expected the path of a file, but got a URL")
	} else if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	return filepath.Abs(path)
}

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
	return capturing(ctx, func(_ context.Context, s *capture) error {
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

	turn    chan struct{} // held while the rest is used
	footage *footage
	given   bool // it has had a frame
}

// capturing returns the signature of a capture step, which prepare completes when it opens.
func capturing(ctx context.Context, prepare func(ctx context.Context, s *capture) error) dag.Signature {
	noteFFmpeg(ctx)
	return dag.Signature{Inputs: ports(), Outputs: ports(), Traits: dag.Traits{Impure: true}, Open: func(ctx context.Context) (_ dag.Step, err error) {
		s := &capture{turn: make(chan struct{}, 1)}
		s.program, err = findFFmpeg()
		if err != nil {
			return nil, err
		}
		s.perRecord = s.run
		return s, prepare(ctx, s)
	}}
}

func (s *capture) run(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return in, ctx.Err()
	}
	frame, err := s.next(ctx)
	if err != nil {
		return in, err
	}
	return record.Of(s.key, imageOf(frame)), nil
}

func (s *capture) next(ctx context.Context) (frame pixels.Image, err error) {
	if s.footage == nil {
		s.footage, err = s.start(s.program)
		if err != nil {
			return frame, err
		}
	}
	var more bool
	select {
	case frame, more = <-s.footage.frames:
	case <-ctx.Done():
		return frame, ctx.Err()
	}
	if more {
		s.given = true
		return frame, nil
	}
	err = s.footage.err
	given := s.given
	if s.loop { // also after a failure, so that the next request tries again
		s.rewind()
	}
	switch {
	case !errors.Is(err, io.EOF):
		return frame, err
	case !given:
		return frame, errors.New("ffmpeg found no frame")
	case !s.loop:
		return frame, errors.New("the video has no more frames, and loop is false")
	}
	return s.next(ctx)
}

// rewind ends ffmpeg, so that the next frame is the first.
func (s *capture) rewind() {
	if s.footage != nil {
		s.footage.stop()
	}
	s.footage = nil
	s.given = false
}

func (s *capture) Close() error {
	s.rewind()
	return nil
}
