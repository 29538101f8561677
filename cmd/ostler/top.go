package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newTopCommand) }

func newTopCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "top",
		Short: "Show which jobs load the storage, booked or not",
		Long: `Show every job in Lustre's job_stats, the busiest first, with the OSTs that it loads most.
In a terminal it refreshes until it is interrupted. In a pipe, or with --at or -o json, it prints once.

The row (rest) is what the others leave of the total: rows that do not fit, the quieter jobs of a crowded
target, and I/O that carries no job id. A user sees only their own jobs, and all others are in that row.`,
		Example: `  ostler top --sort metadata
  ostler top --by user
  ostler top --at 03:10 --ost scratch-OST000a`,
		Args: cobra.NoArgs,
	}
	flags, asked := command.Flags(), &pb.GetTopRequest{}
	client.AddFlags(flags)
	output := outputFlag(command, "table", "json")
	by, order := &choice{"job", []string{"job", "user", "ost", "server"}}, &choice{"bandwidth", []string{"bandwidth", "metadata"}}
	flags.Var(by, "by", "what a row is: "+strings.Join(by.allowed, ", "))
	flags.Var(order, "sort", "order, with the busiest first: "+strings.Join(order.allowed, ", "))
	flags.StringVar(&asked.Ost, "ost", "", "list only the jobs that load this OST")
	flags.Uint32VarP(&asked.Limit, "limit", "n", 0, "the most rows to list; by default as many as fit the terminal, or all")
	at := flags.String("at", "", "a time in the last day: how long ago, such as 90m, or 15:04, or '2006-01-02 15:04'")
	every := flags.Duration("refresh", 2*time.Second, "how often to refresh in a terminal; 0 prints once")
	command.RunE = func(command *cobra.Command, _ []string) error {
		asked.By, asked.Sort = by.value, order.value
		if *every != 0 && *every < 500*time.Millisecond {
			return cli.Usagef("--refresh %s is too short; give at least 500ms, or 0 to print once", *every)
		}
		if *at != "" {
			when, err := pastTime(*at, time.Now())
			if err != nil {
				return err
			}
			asked.At = timestamppb.New(when)
		}
		w := command.OutOrStdout()
		screen, isFile := w.(*os.File)
		if isFile && term.IsTerminal(int(screen.Fd())) && *output == "table" && *at == "" && *every != 0 {
			return watchTop(command.Context(), client, asked, screen, *every)
		}
		top, err := getTop(command.Context(), client, asked)
		if err != nil {
			return err
		} else if *output == "json" {
			return printJSON(w, top)
		}
		return printTop(w, top, by.value, userNames{})
	}
	return command
}

// pastTime reads how long ago something was, or its local time. A time of day is the last one before now.
func pastTime(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago.Abs()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.TimeOnly, "15:04"} {
		t, err := time.ParseInLocation(layout, text, now.Location())
		if err != nil {
			continue
		}
		if t.Year() == 0 {
			t = time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), 0, now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
		}
		return t, nil
	}
	return time.Time{}, cli.Usagef("--at %q is no time; say how long ago, such as 90m, or give 15:04 or '2006-01-02 15:04'", text)
}

func getTop(ctx context.Context, client transport.Client, asked *pb.GetTopRequest) (top *pb.GetTopResponse, err error) {
	err = call(ctx, client, pb.NewHistoryServiceClient, func(ctx context.Context, service pb.HistoryServiceClient) (err error) {
		top, err = service.GetTop(ctx, asked)
		return err
	})
	return top, err
}

// watchTop redraws the terminal until ctx ends. Once it has had an answer, it outlasts a controller that is away.
func watchTop(ctx context.Context, client transport.Client, asked *pb.GetTopRequest, screen *os.File, every time.Duration) error {
	const (
		home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
		noWrap, wrap                = "\x1b[?7l", "\x1b[?7h"
		otherLines                  = 8 // the heading, the rest, the total and the notes
		patience                    = 10 * time.Second
	)
	limit, names := asked.GetLimit(), userNames{}
	for answered := false; ; answered = true {
		if _, height, err := term.GetSize(int(screen.Fd())); limit == 0 && err == nil && height > 0 {
			asked.Limit = uint32(max(height-otherLines, 1))
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		top, err := getTop(asking, client, asked)
		cancel()
		var page bytes.Buffer
		if err == nil {
			err = printTop(&page, top, asked.GetBy(), names)
		}
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
			return nil
		case err != nil && !answered:
			return err
		case err != nil:
			fmt.Fprintf(&page, "%s  no answer; still trying\n%v\n", time.Now().Format(time.DateTime), err)
		}
		fmt.Fprint(screen, home+noWrap+clearLine+strings.ReplaceAll(page.String(), "\n", "\n"+clearLine)+clearBelow+wrap)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(every):
		}
	}
}

// userNames remembers the names of uids, since a look-up may ask a directory server.
type userNames map[string]string

func (u userNames) of(uid string) string {
	if u[uid] == "" {
		u[uid] = uid
		if found, err := user.LookupId(uid); err == nil {
			u[uid] = found.Username
		}
	}
	return u[uid]
}

func (u userNames) ofUID(uid *uint32) string {
	if uid == nil {
		return "-"
	}
	return u.of(strconv.FormatUint(uint64(*uid), 10))
}

// printableID quotes a job's id if it could pass for something else, or drive the terminal. Users choose their ids.
func printableID(id string) string {
	if id == "" || strings.ContainsFunc(id, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` "(`, r) }) {
		return strconv.Quote(id)
	}
	return id
}

// traffic is a message that has rates of I/O.
type traffic interface {
	GetReadBytesPerSecond() float64
	GetWriteBytesPerSecond() float64
	GetMetadataOpsPerSecond() float64
}

func printTop(w io.Writer, top *pb.GetTopResponse, by string, names userNames) error {
	rates := func(t traffic) string {
		operations := "-"
		if top.GetMetadataKnown() {
			operations = fmt.Sprintf("%.0f", t.GetMetadataOpsPerSecond())
		}
		return units.Rate(t.GetReadBytesPerSecond()) + "\t" + units.Rate(t.GetWriteBytesPerSecond()) + "\t" + operations
	}
	from, to := top.GetFrom().AsTime().Local(), top.GetTo().AsTime().Local()
	when, table, gap := from.Format(time.DateTime), newTable(w), "\t"
	if to.After(from) {
		when += " to " + to.Format(time.TimeOnly)
	}
	fmt.Fprintln(w, when)
	if by == "job" {
		fmt.Fprintln(table, "JOB\tUSER\tREAD\tWRITE\tMETADATA/S\tOSTS\tBUSIEST OSTS")
		gap = "\t\t"
	} else {
		fmt.Fprintf(table, "%s\tREAD\tWRITE\tMETADATA/S\tBUSIEST JOBS\n", strings.ToUpper(by))
	}
	for _, job := range top.GetJobs() {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", printableID(job.GetJobId()), names.ofUID(job.Uid), rates(job), job.GetOstCount(), partsInWords(job.GetOsts()))
	}
	for _, group := range top.GetGroups() {
		name := group.GetName()
		if name == "" {
			name = "(unknown)"
		} else if by == "user" {
			name = names.of(name)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, rates(group), partsInWords(group.GetJobs()))
	}
	fmt.Fprintf(table, "(rest)%s%s\n(total)%s%s\n", gap, rates(top.GetRest()), gap, rates(top.GetTotal()))
	err := table.Flush()
	if top.GetMore() > 0 {
		fmt.Fprintf(w, "The rest includes %d more rows.\n", top.GetMore())
	}
	if top.GetSilentOsts() > 0 {
		fmt.Fprintf(w, "The load of %d OSTs is unknown, since their servers did not report; see 'ostler agents --troubled'.\n", top.GetSilentOsts())
	}
	return err
}

// partsInWords lists the first three, and names a file system only once.
func partsInWords(parts []*pb.TopPart) string {
	var words []string
	var last string
	for _, part := range parts[:min(len(parts), 3)] {
		name := printableID(part.GetName())
		filesystem, _, isOST := strings.Cut(name, "-OST")
		if isOST && filesystem == last {
			name = name[len(filesystem)+1:]
		}
		last, words = filesystem, append(words, name+" "+units.Rate(part.GetBytesPerSecond()))
	}
	return strings.Join(words, ", ")
}
