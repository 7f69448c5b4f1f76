package models

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// withAuthorsCode returns keys that take an auto_map, which checkAuthorsCode must then check.
func withAuthorsCode(keys modelconfig.Keys) modelconfig.Keys {
	keys = keys.With(modelconfig.Keys{Followed: []string{"auto_map"}})
	delete(keys.Fixed, "auto_map")
	return keys
}

// authorsClasses matches the classes of an auto_map that are in some modules and begin with a name, from any repository.
func authorsClasses(modules, name string) *regexp.Regexp {
	const endings = `Config|Model|For(MaskedLM|PreTraining|(Sequence|Token)Classification|MultipleChoice|QuestionAnswering)`
	return regexp.MustCompile(`^(.+--)?(configuration|modeling)` + modules + `\.` + name + `(` + endings + `)$`)
}

// checkAuthorsCode refuses an auto_map that names other classes than the known ones. No code is ever run.
func checkAuthorsCode(values map[string]any, known *regexp.Regexp) error {
	classes, isObject := values["auto_map"].(map[string]any)
	if !isObject && values["auto_map"] != nil {
		return fmt.Errorf("%s sets auto_map to something other than an object", modelconfig.File)
	}
	for _, key := range slices.Sorted(maps.Keys(classes)) {
		if class, _ := classes[key].(string); !known.MatchString(class) {
			return fmt.Errorf("%s sets %.60q in auto_map to %.120q, which is not the code of the family's authors",
				modelconfig.File, key, fmt.Sprint(classes[key]))
		}
	}
	return nil
}
