package engine

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/time/rate"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

// A verdict is the result of a model's check against fp32. It is kept in the user's cache folder, so that only the first
// start pays for the check. One that is lost or damaged is made again.
type verdict struct {
	// InFP32 is that of the plan that passed.
	InFP32 []int `json:"in_fp32"`
	// Refusal says why none did.
	Refusal string `json:"refusal,omitempty"`
}

// verdictLife is how long a verdict is kept, since nothing else removes that of a file that has been replaced.
const verdictLife = 30 * 24 * time.Hour

// programStamp tells one build of the program from another, whose passes may rewrite a model in another way.
// It is taken at the start, since the file may be replaced while the program runs.
var programStamp, errProgramStamp = stampProgram()

func stampProgram() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return filestamp.Of(info), nil
}

// verdictPath is made of all that the check depends on: the program, the model's files, and how the step uses the model.
func (spec *modelSpec) verdictPath() (string, error) {
	cache, err := os.UserCacheDir()
	key := fmt.Sprintln(programStamp, LibraryVersion(), spec.Key, spec.Kernels.Format, spec.inputs, spec.padded, spec.summaries)
	return filepath.Join(cache, "tutti", "checks", fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(key)))), errors.Join(errProgramStamp, err)
}

func (spec *modelSpec) readVerdict() (v verdict, found bool) {
	path, err := spec.verdictPath()
	if err != nil {
		return v, false
	}
	data, err := os.ReadFile(path)
	found = err == nil && json.Unmarshal(data, &v) == nil
	return v, found
}

func (spec *modelSpec) writeVerdict(v verdict) {
	if err := spec.saveVerdict(v); err != nil {
		slog.Info("the result of the model's check cannot be kept, so each start checks it anew", append(spec.logFacts(), "cause", err)...)
	}
}

func (spec *modelSpec) saveVerdict(v verdict) error {
	path, err := spec.verdictPath()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	tidyVerdicts.Do(func() { removeOldVerdicts(filepath.Dir(path)) })
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// tidyVerdicts spares a start with many models a look at all verdicts for each.
var tidyVerdicts = rate.Sometimes{Interval: time.Hour}

// removeOldVerdicts reports no error: another process may be doing the same.
func removeOldVerdicts(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > verdictLife {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
