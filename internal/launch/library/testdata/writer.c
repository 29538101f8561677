// This program creates files in the working directory, in the way that its first argument names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void show(const char *call, int fd)
{
	int error = errno;
	struct stat status = {0};
	if (fd >= 0)
		fstat(fd, &status);
	printf("%s: fd %d, errno %d, flags %o, close on exec %d, mode %o, size %ld, ", call, fd, error,
	       fcntl(fd, F_GETFL), fcntl(fd, F_GETFD), status.st_mode, (long)status.st_size);
	printf("wrote %zd\n", write(fd, "data", 4));
}

static void show_stream(const char *call, FILE *stream)
{
	show(call, stream ? fileno(stream) : -1);
	if (stream)
		printf("put %d\n", fputs("more", stream) >= 0 && fclose(stream) == 0);
}

// EDOM shows whether a call that succeeds leaves errno alone. Descriptors stay open, so that their numbers rise.
#define TRY(call) (errno = EDOM, show(#call, call))
#define TRY_STREAM(call) (errno = EDOM, show_stream(#call, call))

// calls prints all that a program can see of its calls. The files that should get a layout are those named new-*.
static int calls(void)
{
	const int create = O_WRONLY | O_CREAT;
	printf("%d %d %d\n", mkdir("dir", 0777), symlink("target", "dangling"), mkfifo("fifo", 0600));
	int dir = open("dir", O_RDONLY | O_DIRECTORY);
	umask(022);
	TRY(open("new-plain", create | O_TRUNC, 0666));
	TRY(open("new-plain", create, 0600));
	TRY(open("new-plain", create | O_TRUNC, 0600));
	TRY(open("new-plain", create | O_EXCL, 0600));
	TRY(open("new-exclusive", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | O_NOFOLLOW | O_SYNC, 0600));
	TRY(open("new-read-only", create | O_EXCL, 0444));
	TRY(open("new-no-access", create, 0));
	TRY(open64("./dir/../new-64", create | O_NONBLOCK, 0755));
	TRY(openat(dir, "new-at", create, 0640));
	TRY(openat64(dir, "../new-at-64", create | O_EXCL, 0640));
	TRY(creat("new-creat", 0660));
	TRY(creat64("new-creat-64", 0660));
	TRY_STREAM(fopen("new-stream", "w"));
	TRY_STREAM(fopen("new-stream", "wx"));
	TRY_STREAM(fopen("new-stream", "w+"));
	TRY_STREAM(fopen64("new-stream-64", "wb+xe"));
	TRY_STREAM(freopen("new-reopened", "w", fopen("/dev/null", "r")));
	TRY_STREAM(freopen64("new-reopened-64", "w+", fopen("/dev/null", "r")));
	char temporary[][20] = {"new-XXXXXX", "new-XXXXXX", "new-XXXXXX.a", "new-XXXXXX.ab", "new-XXXXX", "log-XXXXXX"};
	TRY(mkstemp(temporary[0]));
	TRY(mkostemp(temporary[1], O_CLOEXEC));
	TRY(mkstemps(temporary[2], 2));
	TRY(mkostemps(temporary[3], 3, O_SYNC));
	TRY(mkstemp(temporary[4]));
	TRY(mkostemp(temporary[5], O_APPEND));
	for (int i = 0; i < 6; i++) {
		char name[20];
		snprintf(name, sizeof name, "%.4s%d", temporary[i], i);
		printf("renamed %d\n", rename(temporary[i], name));
	}
	TRY(open("appended", create | O_APPEND, 0666));
	TRY_STREAM(fopen("appended-stream", "a"));
	TRY(open("own-layout", create | O_NOCTTY | O_ASYNC, 0666));
	TRY(open("only-read", O_RDONLY | O_CREAT, 0666));
	TRY(open("set-id", create, 02755));
	TRY(open("dangling", create | O_EXCL, 0666));
	TRY(open("dangling", create | O_NOFOLLOW, 0666));
	TRY(open("dangling", create, 0666));
	TRY(open("fifo", create | O_NONBLOCK, 0666));
	TRY(open("dir", create, 0666));
	TRY(open("slash/", create, 0666));
	TRY(open("missing/file", create, 0666));
	TRY(open("new-plain/file", create, 0666));
	TRY(open("", create, 0666));
	TRY(openat(-1, "file", create, 0666));
	TRY(open("missing", O_WRONLY));
	TRY(open("/dev/null", create | O_TRUNC, 0666));
	static char too_long[5000];
	TRY(open(memset(too_long, 'n', 300), create, 0666));
	TRY(open(memset(too_long, 'n', sizeof too_long - 1), create, 0666));
	umask(077);
	TRY(open("new-private", create, 0666));
	umask(0277);
	TRY(open("owner-denied", create | O_EXCL, 0666));
	umask(022);
	// The last descriptor is enough, and without one no file may appear.
	struct rlimit old, few;
	getrlimit(RLIMIT_NOFILE, &old);
	few = (struct rlimit){(rlim_t)dup(0) + 1, old.rlim_max};
	setrlimit(RLIMIT_NOFILE, &few);
	TRY(open("no-descriptor", create, 0666));
	return setrlimit(RLIMIT_NOFILE, &old);
}

static atomic_int serial, failures;

// write_file is safe in a signal handler. With a size, it makes a sparse file of that many bytes.
static void write_file(const char *prefix, int number, off_t size)
{
	char name[64];
	char *end = stpcpy(name, prefix);
	for (int unit = 1000000; unit; unit /= 10)
		*end++ = (char)('0' + number / unit % 10);
	*end = '\0';
	int fd = open(name, O_WRONLY | O_CREAT, 0666);
	failures += fd < 0 || pwrite(fd, "x", 1, size - 1) != 1 || close(fd) != 0;
}

enum { LARGE = 8 << 20 };

static void on_signal(int signal)
{
	int saved = errno;
	(void)signal;
	write_file("signal.", serial++, LARGE);
	errno = saved;
}

static void *work(void *unused)
{
	for (int i = 0; i < 20; i++) {
		int status, number = serial++;
		write_file("thread.", number, LARGE);
		pid_t child = fork();
		if (child == 0) {
			write_file("child.", number, LARGE);
			_exit(failures != 0);
		}
		failures += waitpid(child, &status, 0) < 0 || status != 0;
	}
	return unused;
}

// storm creates files in threads with small stacks, in their children, and in a signal handler, all at once.
static int storm(void)
{
	pthread_t threads[4];
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 128 << 10);
	sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 5000}, {0, 1}}, NULL);
	for (int i = 0; i < 4; i++)
		failures += pthread_create(&threads[i], &small, work, NULL) != 0;
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
	return failures;
}

// race has two processes create each of many files at once, and write a byte each. If bare is set, the second calls
// the kernel itself, as a process without the library does. If exclusive is, exactly one must succeed.
static int race(int rounds, int bare, int exclusive)
{
	struct {
		pthread_barrier_t barrier;
		atomic_int failed;
	} *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t across;
	pthread_barrierattr_init(&across);
	pthread_barrierattr_setpshared(&across, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &across, 2);
	int second = fork() == 0, flags = O_WRONLY | O_CREAT | (exclusive ? O_EXCL : 0);
	for (int i = 0; i < rounds; i++) {
		char name[32];
		snprintf(name, sizeof name, "race.%d", i);
		pthread_barrier_wait(&shared->barrier);
		// In three rounds of four the second process opens the file the moment that it appears, which is
		// between the first one's mknod and its open.
		while (second && i % 4 && access(name, F_OK) != 0)
			sched_yield();
		int fd = second && bare ? (int)syscall(SYS_openat, AT_FDCWD, name, flags, 0666)
					: open(name, flags, 0666);
		shared->failed += fd < 0 || pwrite(fd, "x", 1, LARGE + second) != 1 || close(fd) != 0;
	}
	if (second)
		_exit(0);
	wait(NULL);
	printf("%d failed\n", shared->failed);
	return 0;
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// cost prints the median ratio of the CPU time of open and close to that of the C library's own, in alternating
// batches.
static int cost(const char *kind, int batches)
{
	void *libc = dlopen("libc.so.6", RTLD_NOW);
	int (*opens[])(const char *, int, ...) = {dlsym(libc, "open"), open};
	int (*closes[])(int) = {dlsym(libc, "close"), close};
	int fresh = strcmp(kind, "tiny") == 0, flags = strcmp(kind, "read") ? O_WRONLY | O_CREAT : O_RDONLY;
	double *ratios = calloc((size_t)batches, sizeof *ratios);
	char name[32] = "existing";
	close(creat(name, 0666));
	for (int batch = 0; batch < batches; batch++) {
		double seconds[2];
		for (int turn = 0; turn < 2; turn++) {
			int side = (turn + batch) % 2;
			double start = now();
			for (int i = 0; i < 250; i++) {
				if (fresh)
					snprintf(name, sizeof name, "tiny.%d", serial++);
				int fd = opens[side](name, flags, 0666);
				failures += fd < 0 || (fresh && write(fd, "x", 1) != 1) || closes[side](fd) != 0;
			}
			seconds[side] = now() - start;
		}
		for (int i = 1; fresh && i <= 500; i++) {
			snprintf(name, sizeof name, "tiny.%d", serial - i);
			unlink(name);
		}
		ratios[batch] = seconds[1] / seconds[0];
	}
	qsort(ratios, (size_t)batches, sizeof *ratios, compare);
	printf("%f\n", ratios[batches / 2]);
	free(ratios);
	return failures;
}

int main(int argc, char **argv)
{
	const char *task = argc > 1 ? argv[1] : "";
	if (strcmp(task, "calls") == 0)
		return calls();
	if (strcmp(task, "storm") == 0)
		return storm() != 0;
	if (strcmp(task, "race") == 0 && argc == 4)
		return race(atoi(argv[2]), strcmp(argv[3], "bare") == 0, strcmp(argv[3], "exclusive") == 0);
	if (strcmp(task, "cost") == 0 && argc == 4)
		return cost(argv[2], atoi(argv[3])) != 0;
	// The other arguments come in threes: a prefix, how many files, and their size.
	for (int i = 1; i + 2 < argc; i += 3) {
		for (int number = 0; number < atoi(argv[i + 1]); number++)
			write_file(argv[i], number, atol(argv[i + 2]));
	}
	return failures != 0;
}
