package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// directory is where a tokenizer's files are.
type directory struct {
	fsys fs.FS
	path string
}

// read returns a file's content, or nil if it is not there.
func (d directory) read(name string) ([]byte, error) {
	data, err := readFile(d.fsys, path.Join(d.path, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// notNumber matches the NaN and Infinity that Python writes into JSON, where they are not valid.
var notNumber = regexp.MustCompile(`([:,\[]\s*)(NaN|-?Infinity)\b`)

// eachKey visits the members of a JSON file in their order, and reports whether the file is there.
func (d directory) eachKey(name string, visit func(key string, value jsontext.Value) error) (bool, error) {
	data, err := d.read(name)
	if data == nil || err != nil {
		return false, err
	}
	if !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)) {
		data = notNumber.ReplaceAll(data, []byte("${1}null"))
	}
	if err := eachMember(data, visit); err != nil {
		return true, fmt.Errorf("%s: %w", name, err)
	}
	return true, nil
}

func eachMember(object []byte, visit func(key string, value jsontext.Value) error) error {
	var whole jsontext.Value
	if err := json.Unmarshal(object, &whole, jsontext.AllowDuplicateNames(true)); err != nil {
		return err
	}
	d := jsontext.NewDecoder(bytes.NewReader(whole), jsontext.AllowDuplicateNames(true))
	if token, _ := d.ReadToken(); token.Kind() != '{' { // whole is valid, so reading it cannot fail
		return errors.New("expected a JSON object")
	}
	for d.PeekKind() == '"' {
		token, _ := d.ReadToken()
		key := token.String()
		value, _ := d.ReadValue()
		if err := visit(key, value.Clone()); err != nil {
			return fmt.Errorf("%.60s: %w", key, err)
		}
	}
	return nil
}
