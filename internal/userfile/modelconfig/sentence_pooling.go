package modelconfig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// poolingFlags map the keys of older files to the modes that they turn on.
var poolingFlags = map[string]string{
	"pooling_mode_cls_token":            "cls",
	"pooling_mode_max_tokens":           "max",
	"pooling_mode_mean_tokens":          "mean",
	"pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
	"pooling_mode_weightedmean_tokens":  "weightedmean",
	"pooling_mode_lasttoken":            "lasttoken",
}

// poolingModes map the modes of a Pooling module to those of the pool kind.
var poolingModes = map[string]string{"mean": "mean", "cls": "cls", "max": "max", "lasttoken": "last"}

var poolingKeys = Keys{
	Followed: append(slices.Collect(maps.Keys(poolingFlags)), "pooling_mode", "include_prompt"),
	Harmless: []string{"embedding_dimension", "word_embedding_dimension"},
}

// readPooling reads the file of a Pooling module.
func (s *Sentence) readPooling(ctx context.Context, root Folder, file string) error {
	var settings map[string]any
	found, err := root.readChecked(ctx, file, poolingKeys, &settings)
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("%s has a Pooling module, but %s is missing", modulesFile, root.Join(file))
	}

	modes, err := poolingModesOf(file, settings)
	if err != nil {
		return err
	}
	if len(modes) != 1 || poolingModes[modes[0]] == "" {
		return fmt.Errorf("%s has the pooling modes %.100q, and only one of mean, cls, max and lasttoken is implemented", file, modes)
	}
	s.Pooling = poolingModes[modes[0]]
	s.masksPrompts = settings["include_prompt"] != nil && settings["include_prompt"] != true
	return nil
}

// poolingModesOf returns the modes that a Pooling module's settings turn on.
func poolingModesOf(file string, settings map[string]any) ([]string, error) {
	var flagged []string
	for _, flag := range slices.Sorted(maps.Keys(poolingFlags)) {
		on, isBool := settings[flag].(bool)
		if !isBool && settings[flag] != nil { // a flag that is missing is off
			return nil, fmt.Errorf("%s sets %s to %.40v, expected true or false", file, flag, settings[flag])
		}
		if on {
			flagged = append(flagged, poolingFlags[flag])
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
