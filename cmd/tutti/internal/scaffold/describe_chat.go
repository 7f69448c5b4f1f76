package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/chattemplate"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

const (
	chatTemplateFile    = "chat_template.jinja"
	tokenizerConfigFile = "tokenizer_config.json"
	maxChatFileBytes    = 4 << 20
)

// The roles that sentence-transformers gives to one text, and to a pair.
var (
	textRoles = []string{"user"}
	pairRoles = []string{"query", "document"}
)

// A chatSource is a tokenizer's chat template. The zero value is for a tokenizer with none.
type chatSource struct {
	file, text string
	// isOneOfMany says that the tokenizer has a list of templates, which sentence-transformers does not look into.
	isOneOfMany bool
}

// readChatSource finds the template that transformers would take.
func readChatSource(ctx context.Context, encoder modelconfig.Folder) (chatSource, error) {
	path, err := encoder.Files.Path(ctx, encoder.Join(chatTemplateFile))
	if err == nil {
		text, err := textfile.Read(path, maxChatFileBytes)
		return chatSource{file: chatTemplateFile, text: string(text)}, err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return chatSource{}, err
	}

	var settings struct {
		Template json.RawMessage `json:"chat_template"`
	}
	if _, err := encoder.Read(ctx, tokenizerConfigFile, &settings); err != nil || settings.Template == nil {
		return chatSource{}, err
	}
	source := chatSource{file: tokenizerConfigFile}
	if json.Unmarshal(settings.Template, &source.text) == nil {
		return source, nil
	}
	var named []struct{ Name, Template string }
	_ = json.Unmarshal(settings.Template, &named) // anything but such a list has no default either
	for _, template := range named {
		if template.Name == "default" {
			return chatSource{file: tokenizerConfigFile, text: template.Template, isOneOfMany: true}, nil
		}
	}
	return source, errors.New("chat_template in " + tokenizerConfigFile + " is neither a template nor a list with one named default")
}

// frameText decides what goes around the text of an embedding model. chosenPooling is the user's mode, or empty.
func (d *description) frameText(ctx context.Context, encoder modelconfig.Folder, chosenPooling string) error {
	if d.Chat == nil && (d.Found || !d.hasOriginal()) { // an export that has lost its modules may well have had no template
		return nil
	}
	source, err := readChatSource(ctx, encoder)
	switch {
	case d.Chat != nil:
		return errors.Join(err, d.reduceChat(ctx, encoder, source, textRoles))
	case err == nil && source.text == "":
		return nil
	case chosenPooling != "":
		d.notes = append(d.notes, "With --pooling, a text is read as it is, and not in the tokenizer's chat template.")
		return nil
	case err == nil:
		err = d.reduceChat(ctx, encoder, source, textRoles)
	}
	if err != nil {
		return fmt.Errorf("%w; to embed plain texts with no template, pass --pooling", err)
	}
	d.notes = append(d.notes, "Each text goes into the tokenizer's chat template, as in sentence-transformers. "+
		"For plain texts, pass --pooling.")
	return nil
}

// reduceChat sets d.frames to what the template makes of the roles, for each use of the model.
func (d *description) reduceChat(ctx context.Context, encoder modelconfig.Folder, source chatSource, roles []string) error {
	if source.text == "" {
		return errors.New("modality_config has the modality message, but the tokenizer has no chat template")
	}
	chat, err := d.newChat(ctx, encoder, source)
	if err != nil {
		return err
	}
	chat.Roles = roles
	refusal := func(err error) error {
		return fmt.Errorf("the chat template in %s cannot be followed for the roles %s: %w", source.file, strings.Join(roles, " and "), err)
	}
	template, err := chattemplate.Parse(source.text)
	if err != nil {
		return refusal(err)
	}

	frames := map[use]chattemplate.Frame{}
	for _, u := range d.uses() {
		frames[u], err = template.Frame(u.apply(chat))
		if err != nil {
			return refusal(err)
		}
		if slices.ContainsFunc(frames[u].Fixed[:len(frames[u].Slots)], endsInEscape) {
			return refusal(errors.New("it writes a backslash just before a text"))
		}
	}
	d.frames = frames
	return nil
}

// endsInEscape reports whether a text would escape a placeholder of the template kind that follows it.
func endsInEscape(text string) bool {
	return strings.HasSuffix(text, `\`) || strings.HasSuffix(text, `\{`)
}

// newChat returns what sentence-transformers gives to the template besides the messages.
func (d *description) newChat(ctx context.Context, encoder modelconfig.Folder, source chatSource) (chattemplate.Chat, error) {
	chat := chattemplate.Chat{Variables: map[string]any{}}
	loaded, err := loadTokenizer(ctx, encoder)
	if err != nil {
		return chat, err
	}
	for name, token := range loaded.NamedTokens() {
		chat.Variables[name] = token
	}
	if d.Chat != nil {
		chat.Format = d.Chat.Format
		maps.Copy(chat.Variables, d.Chat.Variables)
	}
	if chat.Format == "" && source.isOneOfMany {
		chat.Format = "structured"
	}
	return chat, nil
}

// apply returns a chat whose system message is the prompt, and whose template is told the task.
func (u use) apply(chat chattemplate.Chat) chattemplate.Chat {
	chat.System = u.prompt
	if _, isSet := chat.Variables["task"]; u.task != "" && !isSet {
		chat.Variables = maps.Clone(chat.Variables)
		chat.Variables["task"] = u.task
	}
	return chat
}
