// libostler.so gives a file its Lustre layout as a program creates it. docs/library.md describes what it does.
//
// It may run in any thread, in a signal handler, or between vfork and exec. So it takes no lock, uses no malloc and
// little stack, and keeps no descriptor open. One binary has to load under glibc 2.28 and later and under musl, so it
// calls the kernel through syscall() and takes only a few old functions from the C library.
#ifndef OSTLER_H
#define OSTLER_H

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "format.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof(array)[0])

enum {
	NOBODY = -1, // This stands for a rank or a file's number that is not known.
	MAX_COMPONENTS = 32,
	MAX_LAYOUT_BYTES = 64 << 10,
	SMALL_FILE = 4 << 20, // A file that fits in one stripe gains nothing from a layout.
	MAX_WATCHED = 4096,   // Higher descriptors are not looked at when they are closed.
};

// process.c

struct process {
	char folder[PATH_MAX]; // This holds the plan and the tally. It is empty if the library is to do nothing.
	int64_t rank;
	uint32_t identity; // Processes that run the same program as the same rank have the same identity.
};
extern struct process process;

// join appends text to the path in a buffer of PATH_MAX bytes, and fails if it does not fit.
bool join(char *path, const char *text);
uint64_t hash(const char *text, size_t length);

// lustre.c has the calls whose answers depend on Lustre. Tests replace that file. All set errno.

bool lustre_holds(const char *directory, const struct statx *status, uint64_t known_device);
int lustre_make(int dirfd, const char *path, mode_t mode, const char *absolute);
// lustre_get reads a file's layout or a directory's default, by descriptor unless fd is -1.
ssize_t lustre_get(int fd, const char *absolute, void *bytes, size_t size);
int lustre_set(const char *absolute, const void *bytes, size_t size);

// match.c

// An owner is what a file's name says about whose it is.
struct owner {
	int64_t rank, number;
};
// match returns the first of a list of patterns that the text matches, or NULL.
const struct pattern *match(const char *patterns, size_t size, const char *text, struct owner *owner);

// plan.c

struct plan {
	union {
		struct plan_head head;
		char head_bytes[MAX_HEAD_BYTES];
	};
	struct wish wish; // This is what plan_choose chose.
	uint32_t index;	  // This is the place in the plan of the file whose OSTs the wish names.
	char path[PATH_MAX];
};
// plan_choose reads the job's plan, and returns false if it has nothing for this file.
bool plan_choose(struct plan *plan, const char *absolute);
// plan_read_head reads only the head, and returns false if there is no usable plan.
bool plan_read_head(struct plan *plan);

// layout.c

struct component {
	uint64_t start, end;
	uint32_t flags, pattern, stripe_size;
	uint16_t count;
	char pool[POOL_BYTES];
};
struct layout {
	bool composite;
	uint16_t components, extra_mirrors;
	struct component component[MAX_COMPONENTS];
	uint16_t listed, osts[MAX_STRIPES]; // These are the OSTs of the first component.
};
// layout_parse returns false for a layout that the library does not wholly understand.
bool layout_parse(struct layout *layout, const char *bytes, size_t size);
size_t layout_encode(const struct layout *layout, char *bytes);
bool layout_matches(const struct layout *asked, const struct layout *got);

// compose.c

// compose turns the layout that a file would inherit into the one to ask for. It returns false if the former will do.
bool compose(struct layout *layout, const struct plan *plan);

// pace.c

enum shortcut {
	LOOK,	    // Nothing is known about the path.
	PASS,	    // Leave the call alone.
	OPEN_FIRST, // The file probably exists.
};
enum shortcut pace_shortcut(int dirfd, const char *path);
void pace_nothing_new(int dirfd, const char *path, enum shortcut next_time);
void pace_forget_directories(void);
bool pace_stopped(const char *path);
void pace_unwanted(const char *path);
bool pace_needs_shared(void);
void pace_learn_shared(const struct plan *plan);
void pace_learn(const struct plan *plan);
bool pace_may_list(void);
void pace_watch(int fd, const char *path);
bool pace_watches(int fd);
void pace_closing(int fd, int64_t position);
bool pace_may_measure(void);
void pace_measured_in_vain(void);

// measure.c

// measure_later returns its descriptor, which is one that was opened for writing, or -1.
int measure_later(int fd);
bool measure_due(int fd);
void measure_now(int fd, int64_t position);

// tally.c

void tally_add(struct event event);
// tally_last_small returns the newest EVENT_SMALL of a process like this one, if there is a recent one on this node.
bool tally_last_small(struct event *event);

// create.c

struct creation;
// creation_begin returns NULL unless it has made the file, in which case the caller must open it, without creating
// it, and pass the result to creation_end. Both keep errno.
struct creation *creation_begin(int dirfd, const char *path, int flags, mode_t mode);
// creation_end returns false if fd is not the file that was made. The caller then makes the program's own call.
bool creation_end(struct creation *creation, int fd);

// writes leaves out appending, which is what logs do.
static inline bool writes(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY && !(flags & O_APPEND) && process.folder[0];
}

static inline bool stat_at(int dirfd, const char *path, unsigned mask, struct statx *status)
{
	return syscall(SYS_statx, dirfd, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, mask, status) == 0;
}

static inline uint64_t device_of(const struct statx *status)
{
	return (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor;
}

static inline int open_quietly(int dirfd, const char *path, int flags)
{
	return (int)syscall(SYS_openat, dirfd, path, flags | O_CLOEXEC, 0600);
}

static inline const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

#endif
