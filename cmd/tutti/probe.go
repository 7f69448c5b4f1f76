package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func probeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probe [URL]",
		Short: "Exit with 0 if a server is ready",
		Long: "For the health check of an image that has no curl. URL is http://127.0.0.1:8000 unless given, and\n" +
			"one with no path gets /v2/health/ready.",
		Args: cobra.MaximumNArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 3*time.Second, "how long to wait for the answer")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		address := "127.0.0.1:8000"
		if len(args) > 0 {
			address = args[0]
		}
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		target, err := url.Parse(address)
		if err != nil {
			return err
		}
		if strings.Trim(target.Path, "/") == "" {
			target.Path = "/v2/health/ready"
		}

		client := &http.Client{Timeout: *timeout}
		reply, err := client.Get(target.String())
		if err != nil {
			return err
		}
		closeErr := reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", target.Redacted(), reply.Status)
		}
		return closeErr
	}
	return cmd
}
