// This file has the calls whose answers depend on Lustre.
#include "ostler.h"

#include <sys/statfs.h>

static const char attribute[] = "lustre.lov";

bool lustre_holds(const char *directory, const struct statx *status, uint64_t known_device)
{
	// On Lustre statfs asks the servers, so it is kept for file systems other than the plan's.
	struct statfs system;
	return device_of(status) == known_device ||
	       (syscall(SYS_statfs, directory, &system) == 0 && system.f_type == 0x0BD00BD0);
}

// A file from mknod has no layout until it is given one or is opened for writing. The other way to such a file, the
// flag O_LOV_DELAY_CREATE, is cheaper but not safe: a refused layout leaves the descriptor unwritable, and a client
// shares that state with any process that opens the file at the same moment.
int lustre_make(int dirfd, const char *path, mode_t mode, const char *absolute)
{
	(void)absolute;
	return (int)syscall(SYS_mknodat, dirfd, path, S_IFREG | mode, 0);
}

ssize_t lustre_get(int fd, const char *absolute, void *bytes, size_t size)
{
	if (fd >= 0)
		return syscall(SYS_fgetxattr, fd, attribute, bytes, size);
	return syscall(SYS_lgetxattr, absolute, attribute, bytes, size);
}

// On a file that has a layout already, this succeeds and changes nothing.
int lustre_set(const char *absolute, const void *bytes, size_t size)
{
	return (int)syscall(SYS_lsetxattr, absolute, attribute, bytes, size, 0);
}
