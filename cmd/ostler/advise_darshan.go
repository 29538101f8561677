package main

import (
	"os"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/darshan"
	"ostler.example/ostler/internal/job"
)

// addDarshan lets a Darshan log take the job file's place.
func (f *adviseFlags) addDarshan(command *cobra.Command) {
	f.command = command
	command.Flags().StringVar(&f.darshan, "darshan", "", "describe the job by this `file` from darshan-parser (- is standard input); needs --filesystem and --nodes")
	command.MarkFlagsMutuallyExclusive("darshan", "job")
}

// readDarshan describes the job from its log, and says what it found.
func (f *adviseFlags) readDarshan() (darshan.Description, error) {
	name, input := "standard input", f.command.InOrStdin()
	if f.darshan != "-" {
		file, err := os.Open(f.darshan)
		if err != nil {
			return darshan.Description{}, err
		}
		defer file.Close()
		name, input = f.darshan, file
	}
	log, err := darshan.Parse(name, input)
	if err != nil {
		return darshan.Description{}, err
	}
	described, err := log.Describe(f.command.Flag("direction").Value.String())
	if err != nil {
		return described, err
	}
	f.command.PrintErrln("From the log:", described)
	for _, warning := range described.Warnings {
		f.command.PrintErrln("warning:", warning)
	}
	return described, nil
}

// fitLog places the log's ranks, and drops what the log says where a flag has made it untrue.
func (f *adviseFlags) fitLog(spec *job.Spec, logged darshan.Description) {
	given := f.command.Flags().Changed
	if spec.RanksPerNode == 0 && spec.TasksPerNode == "" {
		logged.Spread(spec)
	}
	if !given("transfer-size") {
		spec.TransferSize = min(spec.TransferSize, spec.BytesPerRank)
	}
	if spec.Pattern != job.SharedFile && !given("strided") && !given("shared-files") {
		spec.Strided, spec.SharedFiles = false, 0
	}
}
