// This file records what became of each layout. Each node appends to a file of its own in the plan's folder,
// since appends from several nodes are not atomic on NFS and are slow on Lustre.
#include "ostler.h"

#include <sys/resource.h>
#include <sys/utsname.h>

// open_in_folder opens a file whose mode the program's umask has no say in.
static int open_in_folder(const char *name, int flags)
{
	int folder = open_quietly(AT_FDCWD, process.folder, O_PATH | O_DIRECTORY);
	if (folder < 0)
		return -1;
	int fd = open_quietly(folder, name, flags | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 && errno == ENOENT && flags & O_WRONLY) {
		fd = open_quietly(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CREAT);
		syscall(SYS_fchmod, fd, 0600);
	}
	syscall(SYS_close, folder);
	return fd;
}

static int open_tally(int flags)
{
	struct utsname system;
	char name[sizeof "tally." + sizeof system.nodename] = "tally.";
	if (syscall(SYS_uname, &system) != 0)
		return -1;
	memcpy(name + strlen(name), system.nodename, sizeof system.nodename);
	return open_in_folder(name, flags);
}

// near_size_limit reports whether a write might pass the limit of "ulimit -f", which would kill the process.
static bool near_size_limit(int fd)
{
	struct rlimit limit;
	if (syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) != 0)
		return true;
	// The margin is for what the node's other processes append meanwhile.
	return limit.rlim_cur != RLIM_INFINITY &&
	       (rlim_t)syscall(SYS_lseek, fd, 0L, SEEK_END) + (64 << 10) > limit.rlim_cur;
}

void tally_add(struct event event)
{
	int fd = open_tally(O_WRONLY | O_APPEND);
	if (fd < 0)
		return;
	event.identity = process.identity;
	if (!near_size_limit(fd))
		syscall(SYS_write, fd, &event, sizeof event);
	syscall(SYS_close, fd);
	// ostler run looks for this one file, and so hears of a bad OST without reading every node's tally.
	if (event.kind == EVENT_REFUSED)
		syscall(SYS_close, open_in_folder("refused", O_WRONLY));
}

bool tally_last_small(struct event *event)
{
	struct event recent[16];
	int fd = open_tally(O_RDONLY);
	if (fd < 0)
		return false;
	long from = syscall(SYS_lseek, fd, 0L, SEEK_END) - (long)sizeof recent;
	long size = syscall(SYS_pread64, fd, recent, sizeof recent, from > 0 ? from : 0L);
	syscall(SYS_close, fd);
	for (long i = size / (long)sizeof *event - 1; i >= 0; i--) {
		if (recent[i].kind == EVENT_SMALL && recent[i].identity == process.identity) {
			*event = recent[i];
			return true;
		}
	}
	return false;
}
