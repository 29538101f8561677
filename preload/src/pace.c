// This file bounds what the library costs a process that it cannot help. Each kind of wasted work has an allowance,
// which permits a burst and then one in each period. So a process that changes its ways is soon helped again.
// Threads may race here: the worst outcome is one layout more or less.
#include "ostler.h"

#include <time.h>

enum {
	SMALL_FILE = 4 << 20, // A file that fits in one stripe gains nothing from a layout.
	SMALL_BURST = 32,
	MAX_WATCHED = 4096,
};

struct allowance {
	_Atomic int64_t due; // This is the time, in milliseconds, at which all that was spent will have been earned.
	_Atomic int64_t burst;
	int64_t period;
};

// Files that the user named have their own allowance, so that a flood of others does not cost them their layouts.
enum { OTHER, NAMED };
static struct allowance small_files[] = {{.burst = SMALL_BURST, .period = 1000}, {.burst = SMALL_BURST, .period = 1000}};
static struct allowance idle_looks = {.burst = 16, .period = 250};
static struct allowance lists = {.burst = 4, .period = 10000};

static int64_t now(void)
{
	struct timespec time = {0};
	clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static bool spent(const struct allowance *allowance, int64_t time)
{
	return allowance->due - time > (allowance->burst - 1) * allowance->period;
}

// spend runs up no debt beyond the burst, so one period later there is always something to spend.
static void spend(struct allowance *allowance)
{
	int64_t time = now(), due = allowance->due, most = time + allowance->burst * allowance->period;
	due = (due > time ? due : time) + allowance->period;
	allowance->due = due < most ? due : most;
}

static char names[MAX_NAMES_BYTES];
static _Atomic uint32_t names_size;

static int kind_of(const char *name)
{
	struct owner owner;
	return match(names, names_size, name, &owner) ? NAMED : OTHER;
}

// pace_learn takes from the first plan that a process reads what it must know without reading one. It also takes
// over from earlier processes like this one, since a script may start a program for each of its tiny files.
void pace_learn(const struct plan *plan)
{
	static atomic_flag learnt = ATOMIC_FLAG_INIT;
	struct section section = plan->head.names;
	if (section.size > sizeof names || atomic_flag_test_and_set(&learnt))
		return;
	memcpy(names, plan->head_bytes + section.at, section.size);
	names_size = section.size;
	small_files[NAMED].burst = SMALL_BURST + (int64_t)plan->head.files;
	struct event event;
	if (tally_last_small(&event)) {
		small_files[OTHER].due = event.due[OTHER];
		small_files[NAMED].due = event.due[NAMED];
	}
}

bool pace_stopped(const char *path)
{
	return spent(&small_files[kind_of(base_name(path))], now());
}

void pace_unwanted(const char *path)
{
	spend(&small_files[kind_of(base_name(path))]);
}

bool pace_may_list(void)
{
	if (spent(&lists, now()))
		return false;
	spend(&lists);
	return true;
}

// Each entry is the hash of a directory as the program spells it, with a shortcut in its two lowest bits.
static _Atomic uint64_t directories[64];

static uint64_t directory_key(int dirfd, const char *path)
{
	return (hash(path, (size_t)(base_name(path) - path)) + (uint64_t)dirfd * 0x9E3779B97F4A7C15U) << 2;
}

enum shortcut pace_shortcut(int dirfd, const char *path)
{
	int64_t time = now();
	bool others = spent(&small_files[OTHER], time), named = spent(&small_files[NAMED], time);
	if ((others && named) || (others != named && (kind_of(base_name(path)) == NAMED ? named : others)))
		return PASS;
	if (!spent(&idle_looks, time))
		return LOOK;
	uint64_t key = directory_key(dirfd, path), known = directories[key >> 58];
	return (known ^ key) < 4 ? (enum shortcut)(known & 3) : LOOK;
}

void pace_nothing_new(int dirfd, const char *path, enum shortcut next_time)
{
	uint64_t key = directory_key(dirfd, path);
	directories[key >> 58] = key | next_time;
	spend(&idle_looks);
}

void pace_forget_directories(void)
{
	for (size_t i = 0; i < LENGTH(directories); i++)
		atomic_store_explicit(&directories[i], 0, memory_order_relaxed);
}

// Each entry is zero, or one more than the kind of the file that got a layout under that descriptor.
static _Atomic uint8_t watched[MAX_WATCHED];

void pace_watch(int fd, const char *path)
{
	if (fd < MAX_WATCHED)
		watched[fd] = (uint8_t)(kind_of(base_name(path)) + 1);
}

bool pace_watches(int fd)
{
	return fd >= 0 && fd < MAX_WATCHED && watched[fd];
}

void pace_closing(int fd, int64_t position)
{
	int saved = errno, kind = atomic_exchange(&watched[fd], 0) - 1;
	struct statx status;
	if (kind >= 0 && stat_at(fd, "", STATX_SIZE, &status)) {
		uint64_t size = position > (int64_t)status.stx_size ? (uint64_t)position : status.stx_size;
		if (size >= SMALL_FILE) {
			small_files[kind].due = 0;
		} else {
			spend(&small_files[kind]);
			tally_add((struct event){
				.kind = EVENT_SMALL, .size = size, .due = {small_files[OTHER].due, small_files[NAMED].due}});
		}
	}
	errno = saved;
}
