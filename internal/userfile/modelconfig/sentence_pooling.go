package modelconfig

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A poolingMode is one mode of a Pooling module.
type poolingMode struct {
	name string
	// flag is the key that turns the mode on in older files.
	flag string
	// inPool is the pool kind's name for it.
	inPool string
}

// poolingModes are in the order in which the vectors of several flags are joined.
var poolingModes = []poolingMode{
	{"cls", "pooling_mode_cls_token", "cls"},
	{"max", "pooling_mode_max_tokens", "max"},
	{"mean", "pooling_mode_mean_tokens", "mean"},
	{"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
	{"weightedmean", "pooling_mode_weightedmean_tokens", "weightedmean"},
	{"lasttoken", "pooling_mode_lasttoken", "last"},
}

const maxPoolings = 16

func poolingKeys() Keys {
	keys := Keys{
		Followed: []string{"pooling_mode", "include_prompt"},
		Harmless: []string{"embedding_dimension", "word_embedding_dimension"},
	}
	for _, mode := range poolingModes {
		keys.Followed = append(keys.Followed, mode.flag)
	}
	return keys
}

func (s *Sentence) readPooling(ctx context.Context, m module) error {
	var settings map[string]any
	if err := s.readSettingsOf(ctx, m, poolingKeys(), &settings); err != nil {
		return err
	}
	names, err := poolingNames(m.file(), settings)
	if err != nil {
		return err
	}
	if len(names) == 0 || len(names) > maxPoolings {
		return fmt.Errorf("%s has %d pooling modes, expected 1 to %d", m.file(), len(names), maxPoolings)
	}

	var modes []string
	for _, name := range names {
		at := slices.IndexFunc(poolingModes, func(mode poolingMode) bool { return mode.name == name })
		if at < 0 {
			return fmt.Errorf("%s has the pooling mode %.40q, which is not implemented", m.file(), name)
		}
		modes = append(modes, poolingModes[at].inPool)
	}
	s.Pooling = modes[0]
	s.MorePoolings = modes[1:]

	includes, isBool := settings["include_prompt"].(bool)
	if !isBool && settings["include_prompt"] != nil {
		return fmt.Errorf("%s sets include_prompt to %.40v, expected true or false", m.file(), settings["include_prompt"])
	}
	s.SkipsPrompts = isBool && !includes
	return nil
}

// poolingNames returns the modes that a Pooling module's settings turn on.
func poolingNames(file string, settings map[string]any) ([]string, error) {
	var flagged []string
	for _, mode := range poolingModes {
		on, isBool := settings[mode.flag].(bool)
		if !isBool && settings[mode.flag] != nil { // a flag that is missing is off
			return nil, fmt.Errorf("%s sets %s to %.40v, expected true or false", file, mode.flag, settings[mode.flag])
		}
		if on {
			flagged = append(flagged, mode.name)
		}
	}

	if mode := settings["pooling_mode"]; mode != nil { // a name or a list of names, which overrides the flags
		return strings.Fields(strings.Trim(fmt.Sprint(mode), "[]")), nil
	}
	if len(flagged) == 0 {
		return []string{"mean"}, nil
	}
	return flagged, nil
}
