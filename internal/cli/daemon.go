package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
)

// Daemon marks a long-running command, after its flags have been added. Each of them then is a setting that
// can come from /etc/ostler/NAME.yaml, and the default logger follows its --log-format and --log-level.
func Daemon(command *cobra.Command, name string) {
	if command.Annotations == nil {
		command.Annotations = map[string]string{}
	}
	command.Annotations[daemonAnnotation] = name
	command.PersistentFlags().String("config", "", "settings `file` (default "+configDir+name+".yaml, if it exists)")
	command.Flags().String("log-format", "text", "`format` of the log on stderr: text (key=value) or json")
	command.Flags().String("log-level", "info", "least `level` to log: debug, info, warn or error")
}

func startLogging(command *cobra.Command) error {
	format, least := command.Flag("log-format").Value.String(), command.Flag("log-level").Value.String()
	var level slog.Level
	if level.UnmarshalText([]byte(least)) != nil {
		return fmt.Errorf("the log level %q is none of debug, info, warn and error", least)
	}
	switch options := (&slog.HandlerOptions{Level: level}); format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(command.ErrOrStderr(), options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(command.ErrOrStderr(), options)))
	default:
		return fmt.Errorf("the log format %q is neither text nor json", format)
	}
	return nil
}
