// This library stands for a profiler such as Darshan. It prints each open that creates a file, and passes it on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>

int open(const char *path, int flags, ...)
{
	int (*next)(const char *, int, ...) = dlsym(RTLD_NEXT, "open");
	if (flags & O_CREAT)
		printf("open %s %o\n", path, flags);
	return next(path, flags, 0666);
}
