// This file notes the size of each large file that a process had open for writing, so that the job's next run can be
// planned for it. It does not matter who made the file or what layout it got: MPI-IO makes a shared file empty, closes
// it, and only then has all ranks open it.
#include "ostler.h"

enum { MAX_LARGE = 256 }; // So many files are enough to tell what a process does.

// Standard output is there from the start, since shells and dd move their output file to it.
static _Atomic bool writing[MAX_WATCHED] = {[STDOUT_FILENO] = true};
static _Atomic int highest = STDOUT_FILENO, large;

int measure_later(int fd)
{
	if (fd >= 0 && fd < MAX_WATCHED && large < MAX_LARGE && pace_may_measure()) {
		writing[fd] = true;
		if (fd > highest)
			highest = fd;
	}
	return fd;
}

bool measure_due(int fd)
{
	return fd >= 0 && fd < MAX_WATCHED && writing[fd] && process.folder[0];
}

// measure_now takes the size that this client knows. Asking the servers would cost each rank a request to each stripe.
void measure_now(int fd, int64_t position)
{
	int saved = errno;
	struct statx status;
	writing[fd] = false;
	bool regular = syscall(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			       STATX_TYPE | STATX_SIZE | STATX_INO, &status) == 0 &&
		       S_ISREG(status.stx_mode);
	uint64_t size = regular ? status.stx_size : 0;
	if (regular && position > (int64_t)size)
		size = (uint64_t)position;
	// The library may not have seen this file opened: standard output is often a log that the whole job appends to,
	// and any descriptor's number may have passed to another file.
	if (size >= SMALL_FILE && writes((int)syscall(SYS_fcntl, fd, F_GETFL))) {
		large++;
		tally_add((struct event){
			.kind = EVENT_LARGE,
			.rank = (uint32_t)process.rank,
			.size = size,
			.device = device_of(&status),
			.inode = status.stx_ino,
		});
	} else {
		pace_measured_in_vain();
	}
	errno = saved;
}

// Many programs leave their files for the kernel to close.
__attribute__((destructor)) static void measure_rest(void)
{
	for (int fd = 0; fd <= highest; fd++)
		if (measure_due(fd))
			measure_now(fd, 0);
}
