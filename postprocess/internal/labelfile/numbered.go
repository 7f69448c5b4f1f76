package labelfile

import (
	"regexp"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

var (
	// numberedStart matches the start of a list such as "0 cat" or "0: cat", but not labels such as "0 - 9" or "0.5".
	numberedStart = regexp.MustCompile(`^ *0( *[:=.)] *|, +| +- +| +)[\pL_?]`)
	numberRange   = regexp.MustCompile(`^0 \pL+ \d`)
	numberedLine  = regexp.MustCompile(`^(\d{1,9})(?: *[:=.)] *|, +| +- +| +)(.+)$`)
)

// numberedRows cuts each line into its index and its label. It returns nil for a file that is no numbered list.
func numberedRows(text string) []datafile.Record {
	if !numberedStart.MatchString(text) || numberRange.MatchString(text) {
		return nil
	}
	var rows []datafile.Record
	names := map[string]bool{}
	commaCounts := map[int]bool{}
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		match := numberedLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			return nil
		}
		rows = append(rows, datafile.Record{Cells: match[1:], Line: i + 1})
		names[strings.TrimSuffix(match[2], "s")] = true
		commaCounts[strings.Count(line, ",")] = true
	}
	// In "0 stars", "1 star" and "2 stars", the number is what tells the labels apart.
	areCounts := len(names) <= 2 && len(names) < len(rows)
	isTable := len(commaCounts) == 1 && strings.HasPrefix(text, "0,")
	if areCounts || isTable || len(rows) < 2 {
		return nil
	}
	return rows
}
