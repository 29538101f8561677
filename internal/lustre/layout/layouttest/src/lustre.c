// This file takes the place of the library's lustre.c, and keeps layouts in the records that layouttest.go describes.
// A path is on the stand-in if it lies below a folder "mnt" that has a file "name" beside it.
#include "layout.h"

#include <stdio.h>
#include <stdlib.h>

// The library's callers may have little stack, and tests use short paths.
enum { SHORT = 512 };

static bool find_top(const char *path, char top[SHORT])
{
	for (const char *at = path; (at = strstr(at, "/mnt")); at++) {
		int length = snprintf(top, SHORT, "%.*s/name", (int)(at - path), path);
		if ((!at[4] || at[4] == '/') && length < SHORT / 2 &&
		    syscall(SYS_faccessat, AT_FDCWD, top, F_OK) == 0) {
			top[at - path] = '\0';
			return true;
		}
	}
	errno = EOPNOTSUPP;
	return false;
}

static int open_record(const char *top, const struct statx *status, int flags)
{
	char path[SHORT];
	(void)snprintf(path, sizeof path, "%.255s/layout-%llu-%lld-%u", top, (unsigned long long)status->stx_ino,
		       (long long)status->stx_btime.tv_sec, status->stx_btime.tv_nsec);
	int fd = open_quietly(AT_FDCWD, path, flags);
	if (fd >= 0 && flags & O_CREAT)
		syscall(SYS_fchmod, fd, 0644);
	return fd;
}

// read_record returns the size of a record, or -1 if there is none.
static long read_record(const char *top, const struct statx *status, void *bytes, size_t size)
{
	int fd = open_record(top, status, O_RDONLY);
	if (fd < 0)
		return -1;
	long length = size ? syscall(SYS_read, fd, bytes, size) : syscall(SYS_lseek, fd, 0L, SEEK_END);
	syscall(SYS_close, fd);
	return length;
}

static bool look_up(int fd, const char *path, struct statx *status)
{
	return stat_at(fd < 0 ? AT_FDCWD : fd, fd < 0 ? path : "", STATX_BASIC_STATS | STATX_BTIME, status);
}

bool lustre_holds(const char *directory, const struct statx *status, uint64_t known_device)
{
	char top[SHORT];
	(void)status;
	(void)known_device;
	return find_top(directory, top);
}

int lustre_make(int dirfd, const char *path, mode_t mode, const char *absolute)
{
	char top[SHORT];
	struct statx status;
	if (!find_top(absolute, top) || syscall(SYS_mknodat, dirfd, path, S_IFREG | mode, 0) != 0)
		return -1;
	if (look_up(-1, absolute, &status))
		syscall(SYS_close, open_record(top, &status, O_WRONLY | O_CREAT | O_TRUNC));
	return 0;
}

static long read_default(const char *top, const char *directory, void *bytes, size_t size)
{
	char path[SHORT];
	struct statx status;
	(void)snprintf(path, sizeof path, "%s", directory);
	for (; strlen(path) > strlen(top); *strrchr(path, '/') = '\0') {
		long length = look_up(-1, path, &status) ? read_record(top, &status, bytes, size) : -1;
		if (length > 0)
			return length;
	}
	errno = ENODATA;
	return -1;
}

ssize_t lustre_get(int fd, const char *absolute, void *bytes, size_t size)
{
	static const struct striping by_default = {.magic = MAGIC_V1, .pattern = PATTERN_RAID0, .count = 1};
	char top[SHORT];
	struct statx status;
	if (!look_up(fd, absolute, &status) || !find_top(absolute, top))
		return -1;
	if (S_ISDIR(status.stx_mode))
		return read_default(top, absolute, bytes, size);
	long length = read_record(top, &status, bytes, size);
	if (length > 0)
		return length;
	if (!S_ISREG(status.stx_mode) || (length == 0 && status.stx_size == 0 && fd < 0)) {
		errno = ENODATA;
		return -1;
	}
	if (size >= sizeof by_default)
		memcpy(bytes, &by_default, sizeof by_default);
	return sizeof by_default;
}

static int refusal(const char *top, uint32_t ost)
{
	char path[SHORT], text[8] = {0};
	(void)snprintf(path, sizeof path, "%.255s/refuse/%u", top, ost);
	int fd = open_quietly(AT_FDCWD, path, O_RDONLY), error = 0;
	if (fd < 0)
		return 0;
	syscall(SYS_read, fd, text, sizeof text - 1);
	syscall(SYS_close, fd);
	for (const char *digit = text; *digit >= '0' && *digit <= '9'; digit++)
		error = error * 10 + (*digit - '0');
	return error;
}

// lustre_set stores a layout as Lustre would return it: with objects in its first component, and not as a list.
int lustre_set(const char *absolute, const void *bytes, size_t size)
{
	char top[SHORT];
	struct statx status;
	if (!look_up(-1, absolute, &status) || !find_top(absolute, top))
		return -1;
	if (read_record(top, &status, NULL, 0) != 0 || status.stx_size > 0)
		return 0;
	char *answer = (char *)bytes; // The library does not use its buffer again.
	size_t first = 0;
	if (((struct striping *)answer)->magic == MAGIC_COMPOSITE) {
		struct composite_entry *entry = (struct composite_entry *)(answer + sizeof(struct composite_header));
		entry->flags |= FLAG_HAS_OBJECTS;
		first = entry->offset;
	}
	struct striping *striping = (struct striping *)(answer + first);
	const struct object *objects = (struct object *)(answer + first + sizeof *striping + POOL_BYTES);
	for (size_t i = 0; striping->magic == MAGIC_SPECIFIC && i < striping->count; i++) {
		errno = refusal(top, objects[i].ost);
		if (errno)
			return -1;
	}
	if (striping->magic == MAGIC_SPECIFIC)
		striping->magic = MAGIC_V3;
	int fd = open_record(top, &status, O_WRONLY);
	syscall(SYS_write, fd, answer, size);
	syscall(SYS_close, fd);
	return 0;
}
