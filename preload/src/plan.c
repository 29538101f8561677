// This file finds a file's wish in the job's plan. The plan is opened anew for each file, which is how new advice
// arrives, and only the needed parts are read. It is not mapped, since a file cut short would then kill the process.
#include "ostler.h"

#include <stddef.h>

enum { FIRST_READ = 4096, WISH_HEAD = offsetof(struct wish, extent) };

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	return syscall(SYS_pread64, fd, bytes, size, offset) == (long)size;
}

static bool within(struct section section, uint32_t size)
{
	return section.at <= size && section.size <= size - section.at;
}

// read_head accepts only a whole plan, of this release, that nobody but the process's user could have written.
static bool read_head(struct plan *plan, int fd)
{
	struct plan_head *head = &plan->head;
	struct statx status;
	if (!stat_at(fd, "", STATX_UID | STATX_MODE | STATX_SIZE, &status) || status.stx_uid != syscall(SYS_geteuid) ||
	    (status.stx_mode & (S_IWGRP | S_IWOTH)) || status.stx_size < sizeof *head)
		return false;
	size_t first = status.stx_size < FIRST_READ ? status.stx_size : FIRST_READ;
	if (!read_at(fd, plan->head_bytes, first, 0) || memcmp(head->release, OSTLER_RELEASE, RELEASE_BYTES) != 0)
		return false;
	uint32_t size = head->head_size;
	return size <= MAX_HEAD_BYTES && status.stx_size == size + (uint64_t)head->files * head->wish_size &&
	       (size <= first || read_at(fd, plan->head_bytes + first, size - first, first)) &&
	       within(head->patterns, size) && within(head->names, size) && within(head->shared, size) &&
	       within(head->ladder, size) && within(head->stop_file, size) &&
	       memchr(plan->head_bytes + head->stop_file.at, 0, head->stop_file.size);
}

// unpack spreads out a packed wish of so many bytes, which lies at the start of the structure.
static bool unpack(struct wish *wish, size_t size)
{
	size_t extents = wish->extents * sizeof(struct extent), osts = wish->listed * sizeof(uint16_t);
	if (size < WISH_HEAD + extents + osts || !wish->extents || wish->extents > MAX_EXTENTS ||
	    wish->listed > MAX_STRIPES)
		return false;
	memmove(wish->osts, (char *)wish + WISH_HEAD + extents, osts);
	return true;
}

static bool read_wish(struct plan *plan, int fd, uint32_t index)
{
	size_t size = plan->head.wish_size;
	plan->index = index;
	return size <= sizeof plan->wish &&
	       read_at(fd, &plan->wish, size, plan->head.head_size + (uint64_t)index * size) &&
	       unpack(&plan->wish, size);
}

// find_wish reads the last wish whose rank, or number, is at most the key. A shared file has that of its first rank.
static bool find_wish(struct plan *plan, int fd, bool by_number, int64_t key)
{
	uint32_t low = 0, high = plan->head.files;
	// In a whole job's plan with a file for each rank, the first try is the right one.
	for (uint32_t try = key < high ? (uint32_t)key : high / 2; low < high; try = low + (high - low) / 2) {
		if (!read_wish(plan, fd, try))
			return false;
		int64_t found = by_number ? plan->wish.number : plan->wish.rank;
		if (found == key)
			return true;
		if (found < key)
			low = try + 1;
		else
			high = try;
	}
	return low > 0 && read_wish(plan, fd, low - 1);
}

// find_owners_wish goes by the file's name if that says whose the file is, and otherwise by the process's rank.
static bool find_owners_wish(struct plan *plan, int fd, struct owner owner)
{
	if (owner.rank != NOBODY)
		return find_wish(plan, fd, false, owner.rank) && plan->wish.rank == owner.rank;
	if (owner.number != NOBODY)
		return find_wish(plan, fd, true, owner.number) && plan->wish.number == owner.number;
	if (plan->head.files == 1)
		return read_wish(plan, fd, 0);
	return process.rank != NOBODY && find_wish(plan, fd, false, process.rank);
}

// choose_ladder starts the ladder on the first OST of the wish that has been read, if it is told to.
static bool choose_ladder(struct plan *plan, bool on_own_ost)
{
	struct wish *wish = &plan->wish;
	struct section ladder = plan->head.ladder;
	uint16_t first = wish->osts[0];
	uint32_t rank = wish->rank;
	if (ladder.size < WISH_HEAD || ladder.size > sizeof *wish)
		return false;
	memcpy(wish, plan->head_bytes + ladder.at, ladder.size);
	if (!unpack(wish, ladder.size))
		return false;
	wish->rank = rank;
	wish->listed = on_own_ost;
	wish->osts[0] = first;
	return true;
}

static bool choose(struct plan *plan, int fd, const char *absolute)
{
	const struct plan_head *head = &plan->head;
	struct owner owner;
	const struct pattern *pattern =
		match(plan->head_bytes + head->patterns.at, head->patterns.size, absolute, &owner);
	if (!pattern || syscall(SYS_faccessat, AT_FDCWD, plan->head_bytes + head->stop_file.at, F_OK) == 0)
		return false;
	bool named_owner = owner.rank != NOBODY || owner.number != NOBODY;
	bool found = find_owners_wish(plan, fd, owner);
	// The advice gives a rank the OSTs for one file at a time. Any number of files may match a wildcard, and they
	// would pile up there, so only a few of them name OSTs.
	if (found && pattern->use != USE_LADDER) {
		if (pattern->use != USE_NAMED && !named_owner && !pace_may_list())
			plan->wish.listed = 0;
		return true;
	}
	bool has_owner = named_owner || process.rank != NOBODY;
	return choose_ladder(plan, found && has_owner && plan->wish.listed && pace_may_list());
}

// open_plan returns a descriptor of the plan whose head it has read, or -1.
static int open_plan(struct plan *plan)
{
	plan->path[0] = '\0';
	if (!join(plan->path, process.folder) || !join(plan->path, "/plan"))
		return -1;
	int fd = open_quietly(AT_FDCWD, plan->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return -1;
	if (!read_head(plan, fd)) {
		syscall(SYS_close, fd);
		return -1;
	}
	return fd;
}

bool plan_read_head(struct plan *plan)
{
	int fd = open_plan(plan);
	if (fd >= 0)
		syscall(SYS_close, fd);
	return fd >= 0;
}

bool plan_choose(struct plan *plan, const char *absolute)
{
	int fd = open_plan(plan);
	if (fd < 0)
		return false;
	pace_learn(plan);
	bool chosen = choose(plan, fd, absolute);
	syscall(SYS_close, fd);
	return chosen;
}
