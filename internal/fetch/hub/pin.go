package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// commonFiles are small files of which a model has at least one. The hub names the commit when it is asked for any file,
// but a mirror may do so only for a file that it has.
var commonFiles = []string{"config.json", "modules.json", "tokenizer_config.json", ".gitattributes"}

// Pin returns a reference to a repository, or to a folder in one, with the commit that its revision stands for:
// hf://OWNER/NAME@COMMIT[/FOLDER]. Fetch takes files from the same commit, so a warm cache needs no network.
func (c *Client) Pin(ctx context.Context, ref string) (string, error) {
	ref = strings.TrimSuffix(ref, "/")
	for _, name := range commonFiles {
		f, err := parse(ref + "/" + name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", ref, err)
		}
		if c.commit(f) == "" {
			if _, err := c.Fetch(ctx, ref+"/"+name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		if commit := c.commit(f); commit != "" {
			return scheme + path.Join(f.repo+"@"+commit, path.Dir(f.path)), nil
		}
	}
	return "", fmt.Errorf("%s: the hub has none of %s there: check the model's name and revision",
		ref, strings.Join(commonFiles, ", "))
}
