package main

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newBackupCommand) }

func newBackupCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save all of a running controller's data",
		Long: `Save all of a running controller's data as it is at one moment, for "ostler restore".

FILE is replaced only once the new backup is whole. With - the backup goes to standard output.`,
		Example: "  ostler backup --controller ctl1 ostler-$(date +%F).backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "-" {
				return fetchBackup(command.Context(), client, command.OutOrStdout())
			}
			if err := saveBackup(command.Context(), client, args[0]); err != nil {
				return err
			}
			command.PrintErrf("Wrote %s.\n", args[0])
			return nil
		},
	}
	client.AddFlags(command.Flags())
	return command
}

func saveBackup(ctx context.Context, client transport.Client, path string) error {
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".ostler-backup-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := fetchBackup(ctx, client, file); err != nil {
		return err
	}
	unpacked, err := gzip.NewReader(io.NewSectionReader(file, 0, 1<<62))
	if err == nil {
		_, err = io.Copy(io.Discard, unpacked)
	}
	if err != nil {
		return fmt.Errorf("the backup does not read back: %w", err)
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func fetchBackup(ctx context.Context, client transport.Client, w io.Writer) error {
	return call(ctx, client, pb.NewAdminServiceClient, func(ctx context.Context, admin pb.AdminServiceClient) error {
		stream, err := admin.Backup(ctx, &pb.BackupRequest{})
		if err != nil {
			return err
		}
		for {
			response, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if _, err := w.Write(response.GetData()); err != nil {
				return err
			}
		}
	})
}
