package ledger

// These limits hold for everyone, so that the controller's memory and etcd's size stay bounded.
const (
	maxJobs     = 20_000
	maxAllFiles = 12_000_000
)

// A few users at their quota fill maxAllFiles, with files that they only say they will write. So that they shut
// nobody else out, users who have up to smallUser files each may go past it, until they have smallUsersReserve together.
const smallUser, smallUsersReserve = 100_000, 4_000_000

// checkQuota refuses a job that would not fit. It counts the jobs that are being booked, and leaves out one of the same id.
func (l *Ledger) checkQuota(r *Request, caller Caller) error {
	owner := userOf(r.Owner)
	allJobs, allFiles, ownJobs, files := 1, r.weight, 1, map[user]int{owner: r.weight}
	count := func(other *Request) {
		if other.ID == r.ID {
			return
		}
		allJobs, allFiles = allJobs+1, allFiles+other.weight
		files[userOf(other.Owner)] += other.weight
		if userOf(other.Owner) == owner {
			ownJobs++
		}
	}
	for _, b := range l.running {
		if !b.light && l.changes[b.ID] == nil {
			count(b.Request)
		}
	}
	for _, c := range l.changes {
		count(c.Request)
	}
	ownFiles, smallUsersFiles := files[owner], 0
	for _, held := range files {
		if held <= smallUser {
			smallUsersFiles += held
		}
	}
	reserved := ownFiles <= smallUser && smallUsersFiles <= smallUsersReserve
	switch {
	case allJobs > maxJobs || allFiles > maxAllFiles && !reserved:
		return refuse(OverQuota, "the controller holds its limit of %d jobs, or of %d files or ranks; release some", maxJobs, maxAllFiles)
	case caller.Admin || r.Owner == nil:
		// No user's quota applies.
	case ownJobs > l.options.UserJobs:
		return refuse(OverQuota, "uid %d has its quota of %d jobs booked; release some", *r.Owner, l.options.UserJobs)
	case ownFiles > l.options.UserFiles:
		return refuse(OverQuota, "uid %d would have %d files or ranks booked, over its quota of %d; release jobs, or count only the ranks that do I/O",
			*r.Owner, ownFiles, l.options.UserFiles)
	}
	return nil
}
