package main

import (
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/rowfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	formatUsage = "text, jsonl, csv, tsv, plain-tsv, or document or image, where a whole file is one row " +
		"(default by the file's extension or content)"
	decimalUsage = `the decimal mark of a table's numbers, "." or "," (default as each column shows it)`
)

func runCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [CONFIG]",
		Short: "Answer one text, a file of rows, or a folder of files, with no server",
		Long: "Writes one JSON object a line, one for each row, in order. With neither --text nor --input it reads standard input.\n" +
			`A row that fails gets {"error": "..."}, the others go on, and the exit status is 1.`,
		Args: cobra.MaximumNArgs(1),
	}
	ensemble := cmd.Flags().StringP("ensemble", "e", "", "the ensemble to run (default the config's default)")
	text := cmd.Flags().String("text", "", "one text")
	input := cmd.Flags().String("input", "-", "a file, a folder of images or documents, or - for standard input")
	format := cmd.Flags().String("format", "", formatUsage)
	decimal := cmd.Flags().String("decimal", "", decimalUsage)
	keep := cmd.Flags().StringSlice("keep", nil, "a field or column, such as id, to copy to each line of the output")
	cmd.Flags().String("python", "", pythonUsage)
	limits := limitFlags(cmd)
	limits.Timeout = math.MaxInt64 // nobody else waits, and Ctrl-C stops it
	cmd.MarkFlagsMutuallyExclusive("text", "input")
	cmd.MarkFlagsMutuallyExclusive("text", "keep")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := checkLimits(limits); err != nil {
			return err
		}
		file := os.Stdin
		if *input != "-" {
			file, err = os.Open(*input)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, file.Close()) }()
		}

		service := gateway.New(*limits)
		defer service.Close()
		lease, err := openEnsemble(cmd, args, kinds, service, *ensemble)
		if err != nil {
			return err
		}
		defer lease.Release()

		if cmd.Flags().Changed("text") {
			return runText(cmd, lease, *text)
		}
		defer governMemory(service.Memory())()
		return runFile(cmd, lease, file, rowfile.Options{
			Format:  *format,
			Decimal: *decimal,
			Keep:    *keep,
			Name:    file.Name(),
			Limits:  *limits,
		})
	}
	return cmd
}

// runText answers the one row of --text.
func runText(cmd *cobra.Command, lease gateway.Lease, text string) error {
	query, err := lease.Endpoint().DecodeText([]byte(text))
	if err != nil {
		return err
	}
	streamsText := lease.Plan.Streams() && lease.Plan.Outputs()[0].Type.DType == tensor.String
	if streamsText && term.IsTerminal(int(os.Stdout.Fd())) {
		return streamText(cmd, lease, query)
	}
	rows, err := lease.Run(cmd.Context(), &query.Request)
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(append(query.AppendReply(nil, rows), '\n'))
	return err
}

// streamText prints the first output as it comes, for a person to read.
func streamText(cmd *cobra.Command, lease gateway.Lease, query *rowjson.Query) error {
	query.Emit = func(_ int, values []tensor.Tensor) error {
		if values[0].Absent() {
			return nil
		}
		chunk := strings.Join(tensor.Values[string](values[0]), "")
		_, err := io.WriteString(cmd.OutOrStdout(), strings.Map(printable, chunk))
		return err
	}
	rows, err := lease.Run(cmd.Context(), &query.Request)
	cmd.Println()
	for _, row := range rows {
		for _, note := range row.Notes {
			cmd.PrintErrf("note: %s: %s\n", note.Step, strings.Map(printable, note.Message))
		}
	}
	return err
}

// printable keeps a model's text from steering the terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}

// runFile answers each row of --input.
func runFile(cmd *cobra.Command, lease gateway.Lease, file *os.File, options rowfile.Options) error {
	options.Warn = func(message string) { slog.Warn(message) }
	if lease.Plan.Caches() {
		use := new(dag.CacheUse)
		options.Cache = use
		defer func() { slog.Info("rows looked up in the cache", "hits", use.Hits.Load(), "misses", use.Misses.Load()) }()
	}
	out := cmd.OutOrStdout()
	// Someone who types the rows needs no bar in their way.
	if term.IsTerminal(int(os.Stderr.Fd())) && !term.IsTerminal(int(file.Fd())) {
		bar := newRowBar(out, file)
		defer bar.done()
		out = bar
		options.Progress = bar.show
	}
	return rowfile.Run(cmd.Context(), lease, file, out, options)
}
