package modelconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Chat says how sentence-transformers puts a text in the tokenizer's chat template.
type Chat struct {
	// Format is flat if a message's content is a string, and structured if it is a list of parts.
	// If it is empty, the template shows which.
	Format string
	// Variables are what the template is given besides the messages, such as add_generation_prompt.
	Variables map[string]any
}

// chatArguments are those of processing_kwargs.chat_template that are not the template's variables.
var chatArguments = Keys{
	Followed: []string{"max_length", "truncation"},
	Harmless: []string{"padding", "return_tensors", "sanitize_control_tokens"},
	Fixed: map[string]string{
		"restore_suffix":         "true",
		"continue_final_message": "false",
		"chat_template":          "null",
		"tools":                  "null",
		"documents":              "null",
		"tokenizer_kwargs":       "null",
	},
}

// readModalities refuses a modality_config other than that for text and for messages. It returns nil if there are no messages.
// output is the model's output that the task takes, and arguments are those of processing_kwargs.chat_template.
func readModalities(file string, modalities map[string]map[string]any, output string, arguments map[string]any) (*Chat, error) {
	entryKeys := Keys{
		Followed: []string{"format"},
		Fixed:    map[string]string{"method": `"forward"`, "method_output_name": fmt.Sprintf("%q", output)},
	}
	for name, entry := range modalities {
		if name != "text" && name != "message" {
			return nil, fmt.Errorf("modality_config in %s has %.40q, and only text and message are implemented", file, name)
		}
		if err := entryKeys.Check("modality_config in "+file, entry); err != nil {
			return nil, err
		}
		if entry["method_output_name"] == nil {
			return nil, fmt.Errorf("modality_config in %s has no method_output_name for %s", file, name)
		}
	}
	message, chats := modalities["message"]
	if !chats {
		return nil, nil
	}

	chat := &Chat{Variables: map[string]any{}}
	switch format := message["format"]; format {
	case "flat", "structured":
		chat.Format = fmt.Sprint(format)
	case nil, "auto":
	default:
		return nil, fmt.Errorf("modality_config in %s has the format %.40v, expected flat or structured", file, format)
	}
	maps.Copy(chat.Variables, arguments)
	maps.DeleteFunc(chat.Variables, func(key string, _ any) bool {
		_, fixed := chatArguments.Fixed[key]
		return fixed || matches(chatArguments.Followed, key) || matches(chatArguments.Harmless, key)
	})
	for _, name := range slices.Sorted(maps.Keys(chat.Variables)) {
		if text, _ := json.Marshal(chat.Variables[name]); bytes.Contains(text, []byte(`":`)) { // an object's keys have lost their order
			return nil, fmt.Errorf("processing_kwargs.chat_template in %s has an object in %.40q, which is not implemented", file, name)
		}
	}
	return chat, chatArguments.With(Keys{Followed: []string{"*"}}).Check("processing_kwargs.chat_template in "+file, arguments)
}
