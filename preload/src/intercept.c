// This file has the functions that take the place of the C library's. Each passes the call on to the next function
// of the same name, which may be that of another preloaded library.
#include "ostler.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

// clang-format off
#define FUNCTIONS(X) \
	X(open) X(open64) X(openat) X(openat64) X(creat) X(creat64) X(fopen) X(fopen64) X(freopen) X(freopen64) \
	X(mkstemp) X(mkstemp64) X(mkostemp) X(mkostemp64) X(mkstemps) X(mkstemps64) X(mkostemps) X(mkostemps64) \
	X(close) X(fclose) X(chdir) X(fchdir)
// clang-format on

// Another library's constructor may call before ours has run, so a function is also looked up on first use.
#define DEFINE_NEXT(name)                                                                                              \
	static void *_Atomic next_##name;                                                                              \
	EXPORT __typeof__(name) name;
FUNCTIONS(DEFINE_NEXT)
#define NEXT(name) ((__typeof__(&name))find_next(&next_##name, #name))

static inline void *find_next(void *_Atomic *known, const char *name)
{
	void *function = atomic_load_explicit(known, memory_order_relaxed);
	if (!function) {
		function = dlsym(RTLD_NEXT, name);
		atomic_store_explicit(known, function, memory_order_relaxed);
	}
	return function;
}

// dlsym is not safe in a signal handler, so all functions are looked up beforehand.
__attribute__((constructor)) static void find_all(void)
{
	int saved = errno;
	bool missing = false;
#define FIND(name) missing |= !NEXT(name);
	FUNCTIONS(FIND)
	if (missing)
		dlerror(); // Some C libraries lack the names that end in 64. The program is not to hear of it.
	errno = saved;
}

// may_create reports whether an open may make a file that should get a layout. Lustre has a rule of its own for
// appending. A program that passes O_LOV_DELAY_CREATE, in its present or its old form, sets a layout itself.
static inline bool may_create(const char *path, int flags)
{
	enum { DELAY = O_NOCTTY | O_ASYNC, OLD_DELAY = 0100000000 };
	return (flags & (O_CREAT | O_APPEND | O_PATH | O_DIRECTORY | OLD_DELAY)) == O_CREAT &&
	       (flags & DELAY) != DELAY && (flags & O_ACCMODE) != O_RDONLY && process.folder[0] && path;
}

// A helper returns this in place of a descriptor or -1 if the program's own call is still to be made.
enum { UNDECIDED = -2 };

static int open_made(int dirfd, const char *path, int flags, mode_t mode)
{
	struct creation *creation = creation_begin(dirfd, path, flags, mode);
	if (!creation)
		return UNDECIDED;
	int saved = errno;
	int fd = NEXT(openat)(dirfd, path, flags & ~(O_CREAT | O_EXCL | O_TRUNC));
	bool opened = creation_end(creation, fd);
	if (!opened && fd >= 0)
		NEXT(close)(fd);
	errno = saved;
	return opened ? fd : UNDECIDED;
}

// This is inlined because, where the kernel guards against speculation, each return after a system call is slow.
__attribute__((always_inline)) static inline int open_new(int dirfd, const char *path, int flags, mode_t mode)
{
	enum shortcut shortcut = pace_shortcut(dirfd, path);
	if (shortcut == OPEN_FIRST && !(flags & O_EXCL)) {
		int saved = errno;
		int fd = NEXT(openat)(dirfd, path, flags & ~O_CREAT);
		if (fd >= 0 || errno == EINTR)
			return fd;
		errno = saved;
	}
	return shortcut == PASS ? UNDECIDED : open_made(dirfd, path, flags, mode);
}

#define WRAP_OPEN(name, dirfd, parameters, ...)                                                                        \
	int name parameters                                                                                            \
	{                                                                                                              \
		mode_t mode = 0;                                                                                       \
		if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {                                             \
			va_list rest;                                                                                  \
			va_start(rest, flags);                                                                         \
			mode = va_arg(rest, mode_t);                                                                   \
			va_end(rest);                                                                                  \
		}                                                                                                      \
		if (!writes(flags))                                                                                    \
			return NEXT(name)(__VA_ARGS__, flags, mode);                                                   \
		int fd = may_create(path, flags) ? open_new(dirfd, path, flags, mode) : UNDECIDED;                     \
		return measure_later(fd != UNDECIDED ? fd : NEXT(name)(__VA_ARGS__, flags, mode));                     \
	}
WRAP_OPEN(open, AT_FDCWD, (const char *path, int flags, ...), path)
WRAP_OPEN(open64, AT_FDCWD, (const char *path, int flags, ...), path)
WRAP_OPEN(openat, dirfd, (int dirfd, const char *path, int flags, ...), dirfd, path)
WRAP_OPEN(openat64, dirfd, (int dirfd, const char *path, int flags, ...), dirfd, path)

#define WRAP_CREAT(name)                                                                                               \
	int name(const char *path, mode_t mode)                                                                        \
	{                                                                                                              \
		int flags = O_WRONLY | O_CREAT | O_TRUNC;                                                              \
		int fd = may_create(path, flags) ? open_new(AT_FDCWD, path, flags, mode) : UNDECIDED;                  \
		return measure_later(fd != UNDECIDED ? fd : NEXT(name)(path, mode));                                   \
	}
WRAP_CREAT(creat)
WRAP_CREAT(creat64)

// stream_flags returns the flags with which fopen would create a file, or 0 for any other or an unusual mode.
static inline int stream_flags(const char *mode)
{
	if (!mode || mode[0] != 'w' || mode[1 + strspn(mode + 1, "+btxe")])
		return 0;
	return O_CREAT | O_TRUNC | (strchr(mode, '+') ? O_RDWR : O_WRONLY) | (strchr(mode, 'x') ? O_EXCL : 0) |
	       (strchr(mode, 'e') ? O_CLOEXEC : 0);
}

static FILE *stream_of(int fd, const char *mode)
{
	FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
	if (fd >= 0 && !stream)
		NEXT(close)(fd); // Memory has run out, and errno says so.
	return stream;
}

#define WRAP_FOPEN(name)                                                                                               \
	FILE *name(const char *path, const char *mode)                                                                 \
	{                                                                                                              \
		int flags = stream_flags(mode);                                                                        \
		int fd = may_create(path, flags) ? open_new(AT_FDCWD, path, flags, DEFFILEMODE) : UNDECIDED;           \
		FILE *stream = fd != UNDECIDED ? stream_of(fd, mode) : NEXT(name)(path, mode);                         \
		if (stream && writes(flags))                                                                           \
			measure_later(fileno(stream));                                                                 \
		return stream;                                                                                         \
	}
WRAP_FOPEN(fopen)
WRAP_FOPEN(fopen64)

// Only the C library can rebind a stream, so it has to open the file itself. An exclusive open would then fail.
#define WRAP_FREOPEN(name)                                                                                             \
	FILE *name(const char *path, const char *mode, FILE *stream)                                                   \
	{                                                                                                              \
		int flags = stream_flags(mode);                                                                        \
		bool wanted = may_create(path, flags) && !(flags & O_EXCL) && pace_shortcut(AT_FDCWD, path) != PASS;   \
		struct creation *creation = wanted ? creation_begin(AT_FDCWD, path, flags, DEFFILEMODE) : NULL;        \
		FILE *result = NEXT(name)(path, mode, stream);                                                         \
		if (creation)                                                                                          \
			creation_end(creation, result ? fileno(result) : -1);                                          \
		return result;                                                                                         \
	}
WRAP_FREOPEN(freopen)
WRAP_FREOPEN(freopen64)

// open_temporary tries one name. If that is taken, the C library gets the template back and tries its own.
static int open_temporary(char *template, int suffix, int flags)
{
	static const char blanks[] = "XXXXXX",
			  letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
	uint8_t random[sizeof blanks - 1];
	flags = (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL;
	if (!may_create(template, flags) || suffix < 0 || strlen(template) < sizeof random + (size_t)suffix)
		return UNDECIDED;
	char *field = template + strlen(template) - suffix - sizeof random;
	if (memcmp(field, blanks, sizeof random) != 0 || pace_shortcut(AT_FDCWD, template) == PASS)
		return UNDECIDED;
	int saved = errno;
	bool drawn = syscall(SYS_getrandom, random, sizeof random, GRND_NONBLOCK) == sizeof random;
	errno = saved;
	if (!drawn)
		return UNDECIDED;
	for (size_t i = 0; i < sizeof random; i++)
		field[i] = letters[random[i] % (sizeof letters - 1)];
	int fd = open_made(AT_FDCWD, template, flags, S_IRUSR | S_IWUSR);
	if (fd == UNDECIDED)
		memcpy(field, blanks, sizeof random);
	return fd;
}

#define WRAP_TEMPORARY(name, suffix, flags, parameters, ...)                                                           \
	int name parameters                                                                                            \
	{                                                                                                              \
		int fd = open_temporary(template, suffix, flags);                                                      \
		return measure_later(fd != UNDECIDED ? fd : NEXT(name)(__VA_ARGS__));                                  \
	}
WRAP_TEMPORARY(mkstemp, 0, 0, (char *template), template)
WRAP_TEMPORARY(mkstemp64, 0, 0, (char *template), template)
WRAP_TEMPORARY(mkostemp, 0, flags, (char *template, int flags), template, flags)
WRAP_TEMPORARY(mkostemp64, 0, flags, (char *template, int flags), template, flags)
WRAP_TEMPORARY(mkstemps, suffix, 0, (char *template, int suffix), template, suffix)
WRAP_TEMPORARY(mkstemps64, suffix, 0, (char *template, int suffix), template, suffix)
WRAP_TEMPORARY(mkostemps, suffix, flags, (char *template, int suffix, int flags), template, suffix, flags)
WRAP_TEMPORARY(mkostemps64, suffix, flags, (char *template, int suffix, int flags), template, suffix, flags)

// Closing a file shows whether its layout was worth setting, and what the next run should be planned for.

int close(int fd)
{
	if (pace_watches(fd))
		pace_closing(fd, 0);
	if (measure_due(fd))
		measure_now(fd, 0);
	return NEXT(close)(fd);
}

int fclose(FILE *stream)
{
	int saved = errno, fd = fileno(stream);
	if (pace_watches(fd))
		pace_closing(fd, ftello(stream)); // The position counts what is still in the stream's buffer.
	if (measure_due(fd))
		measure_now(fd, ftello(stream));
	errno = saved;
	return NEXT(fclose)(stream);
}

// After a change of directory, a relative path means something else.

int chdir(const char *path)
{
	pace_forget_directories();
	return NEXT(chdir)(path);
}

int fchdir(int fd)
{
	pace_forget_directories();
	return NEXT(fchdir)(fd);
}
