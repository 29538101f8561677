// This file makes a file with its layout, just before the program's own call would have made it without:
// mknod, then setxattr, then an ordinary open. Whichever step fails, that open gives the file Lustre's default.
#include "layout.h"

#include <sys/mman.h>

enum { READ_WRITE = S_IRUSR | S_IWUSR };

// This is too large for the stack of a signal handler, so it is mapped. Only the pages that are touched cost anything.
struct creation {
	int dirfd;
	const char *path;
	bool exclusive;
	mode_t widened; // These bits of the file's mode are there only until it is open.
	int refusal;	// This is the errno with which Lustre refused the layout.
	struct statx directory_status, status;
	char directory[PATH_MAX], absolute[PATH_MAX];
	struct layout asked, got;
	_Alignas(uint64_t) char bytes[MAX_LAYOUT_BYTES];
	struct plan plan;
};

// locate finds the file's real directory. Opening that also shows that the process has a descriptor to spare.
static bool locate(struct creation *c)
{
	const char *name = base_name(c->path);
	size_t length = (size_t)(name - c->path);
	// Lustre itself interprets a name that starts like that of a volatile file.
	if (!*name || length + 2 > PATH_MAX || strncmp(name, ".\x0c\x13\x14\x12", 5) == 0)
		return false;
	memcpy(c->bytes, c->path, length);
	memcpy(c->bytes + length, ".", 2);
	int fd = open_quietly(c->dirfd, c->bytes, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return false;
	char link[40] = "/proc/thread-self/fd/", *end = link + strlen(link);
	for (int rest = fd / 10; rest; rest /= 10)
		end++;
	for (int rest = fd; *end != '/'; rest /= 10)
		*end-- = (char)('0' + rest % 10);
	long size = syscall(SYS_readlinkat, AT_FDCWD, link, c->directory, PATH_MAX - 1);
	bool found = size > 0 && c->directory[0] == '/' && stat_at(fd, "", STATX_MODE, &c->directory_status);
	syscall(SYS_close, fd);
	return found && join(c->absolute, c->directory) && (size == 1 || join(c->absolute, "/")) &&
	       join(c->absolute, name);
}

// lacks_layout reports whether the file is missing, or has only just been made by a rank that races with this one.
// That rank's layout would be lost if this one went on to open the file, so this one asks for it too.
static bool lacks_layout(struct creation *c)
{
	int error = lustre_get(-1, c->absolute, NULL, 0) < 0 ? errno : 0;
	if (error == ENOENT)
		return true;
	if (error == ENODATA && !c->exclusive && stat_at(c->dirfd, c->path, STATX_TYPE | STATX_SIZE, &c->status) &&
	    S_ISREG(c->status.stx_mode) && c->status.stx_size == 0)
		return true;
	// In a sticky directory the kernel guards opens with O_CREAT against other users' files, so that flag must
	// stay.
	bool may_open_first = (error == 0 || error == ENODATA) && !(c->directory_status.stx_mode & S_ISVTX);
	pace_nothing_new(c->dirfd, c->path, may_open_first ? OPEN_FIRST : PASS);
	return false;
}

// decide works out the layout to ask for, and returns false if there is none.
static bool decide(struct creation *c)
{
	ssize_t size = lustre_get(-1, c->directory, c->bytes, sizeof c->bytes);
	if (size < 0 && errno != ENODATA) {
		pace_nothing_new(c->dirfd, c->path, PASS);
		return false;
	}
	struct plan *plan = &c->plan;
	bool wanted =
		plan_choose(plan, c->absolute) && lustre_holds(c->directory, &c->directory_status, plan->head.device);
	if (pace_stopped(c->path))
		return false;
	// On another Lustre the advice's OSTs and pools mean nothing, and only the ladder holds.
	if (wanted && device_of(&c->directory_status) != plan->head.device) {
		wanted = plan->wish.flags & WISH_LADDER;
		plan->wish.listed = 0;
		plan->head.root_pool[0] = plan->head.asked_pool[0] = '\0';
	}
	if (wanted && layout_parse(&c->asked, c->bytes, size < 0 ? 0 : (size_t)size) && compose(&c->asked, plan))
		return true;
	pace_unwanted(c->path);
	return false;
}

// set_layout falls back on the same layout without its list, so that one bad OST does not cost a file its width.
static void set_layout(struct creation *c)
{
	if (lustre_set(c->absolute, c->bytes, layout_encode(&c->asked, c->bytes)) == 0)
		return;
	c->refusal = errno;
	if (c->asked.listed && (c->asked.composite || c->asked.listed > 1)) {
		struct layout *unlisted = &c->got;
		*unlisted = c->asked;
		unlisted->listed = 0;
		unlisted->component[0].pattern = PATTERN_RAID0;
		unlisted->component[0].count = (uint16_t)c->plan.wish.extent[0].count;
		lustre_set(c->absolute, c->bytes, layout_encode(unlisted, c->bytes));
	}
}

// make returns true if this process made the file. The kernel applies the umask and default ACLs as open would.
static bool make(struct creation *c, mode_t mode)
{
	// A program may create a read-only file and write to it, but setxattr and a second open need permission.
	c->widened = READ_WRITE & ~mode;
	if (lustre_make(c->dirfd, c->path, mode | READ_WRITE, c->absolute) != 0) {
		if (errno == EEXIST && !c->exclusive)
			set_layout(c);
		return false;
	}
	if (!stat_at(c->dirfd, c->path, STATX_TYPE | STATX_MODE | STATX_INO | STATX_UID, &c->status) ||
	    !S_ISREG(c->status.stx_mode))
		return false; // Somebody has removed or replaced the file already.
	if ((c->status.stx_mode & READ_WRITE) != READ_WRITE) {
		syscall(SYS_unlinkat, c->dirfd, c->path,
			0); // The umask denies the owner, so nobody could have opened it.
		return false;
	}
	set_layout(c);
	return true;
}

struct creation *creation_begin(int dirfd, const char *path, int flags, mode_t mode)
{
	// A change of mode may clear the set-ID bits, so a file that has any is left alone.
	if (mode & (S_ISUID | S_ISGID | S_ISVTX))
		return NULL;
	int saved = errno;
	long address = syscall(SYS_mmap, NULL, sizeof(struct creation), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
	struct creation *c = NULL;
	if (address != -1) {
		c = (struct creation *)address;
		c->dirfd = dirfd;
		c->path = path;
		c->exclusive = flags & O_EXCL;
		if (!locate(c) || !lacks_layout(c) || !decide(c) || !make(c, mode & ACCESSPERMS)) {
			if (pace_needs_shared() && plan_read_head(&c->plan))
				pace_learn_shared(&c->plan);
			syscall(SYS_munmap, c, sizeof *c);
			c = NULL;
		}
	}
	errno = saved;
	return c;
}

// is_made reports whether a path, or with an empty one a descriptor, is the file that was made. An exclusive create
// promises the program that it is not somebody else's file or link, put there in between.
static bool is_made(const struct creation *c, int fd, const char *path)
{
	struct statx status;
	return stat_at(fd, path, STATX_INO, &status) && status.stx_ino == c->status.stx_ino &&
	       device_of(&status) == device_of(&c->status);
}

static void read_back(struct creation *c, int fd)
{
	struct event event = {
		.kind = EVENT_REFUSED,
		.error = (uint16_t)c->refusal,
		.rank = c->plan.wish.rank,
		.index = c->asked.listed ? c->plan.index : UINT32_MAX,
		.version = c->plan.head.version,
	};
	if (!c->refusal) {
		ssize_t size = lustre_get(fd, c->absolute, c->bytes, sizeof c->bytes);
		bool planned =
			size > 0 && layout_parse(&c->got, c->bytes, (size_t)size) && layout_matches(&c->asked, &c->got);
		event.kind = planned ? EVENT_PLANNED : EVENT_DIFFERENT;
	}
	tally_add(event);
}

bool creation_end(struct creation *c, int fd)
{
	int saved = errno;
	bool opened = fd >= 0 && is_made(c, fd, "");
	if (opened) {
		read_back(c, fd);
		if (c->widened)
			syscall(SYS_fchmod, fd, c->status.stx_mode & ACCESSPERMS & ~c->widened);
		pace_watch(fd, c->path);
	} else if ((c->exclusive || c->widened) && is_made(c, c->dirfd, c->path)) {
		// The program's own call would fail on this file, or keep its wrong mode.
		syscall(SYS_unlinkat, c->dirfd, c->path, 0);
	}
	syscall(SYS_munmap, c, sizeof *c);
	errno = saved;
	return opened;
}
