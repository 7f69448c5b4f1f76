// Package modelconfig reads the settings that transformers and sentence-transformers save with a model.
//
// Common has the keys of config.json that every architecture shares. Keys refuses a file with a key that its reader
// would ignore. ReadSentence reads the files of sentence-transformers, and Folder finds any of them.
package modelconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// File is the name of the file in a model's folder.
const File = "config.json"

const (
	maxFileBytes = 32 << 20
	// maxTokenizerBytes is the tokenizer's own limit. A vocabulary as large as Gemma's can be over maxFileBytes.
	maxTokenizerBytes = 128 << 20
)

// Read decodes one of a model's JSON files into v, whose fields keep their values where the file is silent.
func Read(path string, v any) error { return readUpTo(maxFileBytes, path, v) }

func readUpTo(limit int64, path string, v any) error {
	data, err := textfile.Read(path, limit)
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		key := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		return fmt.Errorf("%s: %s is a JSON %.60s, expected %s", path, key, mismatch.Value, mismatch.Type)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
