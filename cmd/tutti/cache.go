package main

import (
	"cmp"
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache/rediscache"
	"github.com/tutti-gateway/tutti/internal/redisconn"
)

// A cacheAction works on the entries in Redis of one ensemble, or of all if ensemble is empty.
type cacheAction func(cmd *cobra.Command, client redis.UniversalClient, ensemble string) error

func cacheCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show or clear the cache's entries in Redis",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	url := cmd.PersistentFlags().String("redis", "", "the URL of the Redis, in place of a CONFIG")
	ensemble := cmd.PersistentFlags().StringP("ensemble", "e", "", "only this ensemble and its steps (default all)")
	add := func(use, short string, run cacheAction) {
		cmd.AddCommand(&cobra.Command{
			Use:   use + " [CONFIG]",
			Short: short,
			Args:  cobra.MaximumNArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				if (*url == "") == (len(args) == 0) {
					return errors.New("name either a CONFIG or, with --redis, a URL")
				}
				if *url == "" {
					return runOnConfiguredRedis(cmd, args, kinds, *ensemble, run)
				}
				client, err := redisconn.Open(*url, nil)
				if err != nil {
					return fmt.Errorf("--redis: %w", err)
				}
				return errors.Join(run(cmd, client, *ensemble), client.Close())
			},
		})
	}
	add("show", "Count the entries of each ensemble and step", showCache)
	add("clear", "Remove the entries, also from the memory of the gateways that use this Redis", clearCache)
	return cmd
}

// runOnConfiguredRedis runs an action on the Redis that a config names.
func runOnConfiguredRedis(cmd *cobra.Command, args []string, kinds []dag.Kind, ensemble string, run cacheAction) error {
	config, err := loadToCheck(cmd, args, kinds)
	if err != nil {
		return err
	}
	defer config.Close() //nolint:errcheck // nothing was opened
	if _, err := config.Plan(ensemble); ensemble != "" && err != nil {
		return err
	}
	section, ok := config.Section(dag.CacheSection).(interface{ Client() redis.UniversalClient })
	if !ok || section.Client() == nil {
		return fmt.Errorf("%s names no Redis under cache, so entries are only in each gateway's memory: "+
			"a new salt and a reload drop them", args[0])
	}
	return run(cmd, section.Client(), ensemble)
}

func showCache(cmd *cobra.Command, client redis.UniversalClient, ensemble string) error {
	usages, err := rediscache.Survey(cmd.Context(), client, ensemble)
	if err != nil {
		return fmt.Errorf("reading Redis: %w", err)
	}
	if len(usages) == 0 {
		cmd.Println("no entries")
		return nil
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ENSEMBLE\tSTEP\tENTRIES\tBYTES") // Flush has the error
	for _, usage := range usages {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%d\n", usage.Ensemble, cmp.Or(usage.Step, "(whole)"), usage.Entries, usage.Bytes)
	}
	return table.Flush()
}

func clearCache(cmd *cobra.Command, client redis.UniversalClient, ensemble string) error {
	removed, err := rediscache.Clear(cmd.Context(), client, ensemble)
	if err != nil {
		return fmt.Errorf("clearing Redis, with %d removed so far: %w", removed, err)
	}
	cmd.Println("entries removed:", removed)
	return nil
}
