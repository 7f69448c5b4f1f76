package java

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestOnlyTheNewestCrashLogsStay(t *testing.T) {
	folder := t.TempDir()
	for age, id := range []string{"9", "1", "8", "2", "7", "3", "6", "notes"} {
		path := filepath.Join(folder, "tutti-jvm-"+id+".log")
		written := time.Now().Add(-time.Duration(age) * time.Hour)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, written, written)); err != nil {
			t.Fatal(err)
		}
	}
	removeOldCrashLogs(folder)
	left, _ := filepath.Glob(filepath.Join(folder, "*"))
	got := strings.NewReplacer(filepath.Join(folder, "tutti-jvm-"), "", ".log", "").Replace(strings.Join(left, " "))
	if want := "1 2 7 8 9 notes"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
