// This file bounds what the library costs a process that it cannot help, yet helps again once the process changes its
// ways. Threads may race here: the worst outcome is one layout more or less.
#include "ostler.h"

#include <time.h>

enum {
	// A layout costs about five plain creates, and at most some milliseconds. So one more for each second in which
	// the process created nothing, or in which it created a thousand files, slows it by half a percent.
	PAUSE = 1000,
	PROBE_EVERY = 1000,
};

// Layouts stop when a process has wasted so many in a row, on files that stayed small or that the plan did not want.
struct waste {
	_Atomic int64_t count, limit;
	_Atomic int64_t last; // This is when the process last created a file, in milliseconds.
	_Atomic int64_t tried,
		passed; // This is when the last layout was wasted, and how many files have gone by since.
};

// Files that the user named are counted apart, so that a flood of others does not cost them their layouts.
enum { OTHER, NAMED };
static struct waste wasted[] = {{.limit = 32}, {.limit = 32}};

// An allowance permits a burst, and then one in each period.
struct allowance {
	_Atomic int64_t due; // This is when all that was spent will have been earned.
	int64_t burst, period;
};
static struct allowance idle_looks = {.burst = 16, .period = 250};
static struct allowance lists = {.burst = 4, .period = 10000};
static struct allowance vain_measures = {.burst = 64, .period = 10};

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
	return names_size && match(names, names_size, name, &owner) ? NAMED : OTHER;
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
	wasted[OTHER].limit = plan->head.small_files;
	// A process that is no rank may be writing the files of all ranks.
	wasted[NAMED].limit = (int64_t)plan->head.small_files + (process.rank == NOBODY ? plan->head.files : 0);
	struct event event;
	if (!tally_last_small(&event))
		return;
	for (int kind = OTHER; kind <= NAMED; kind++) {
		wasted[kind].count = event.wasted[kind];
		wasted[kind].last = event.time;
	}
}

static char shared_names[MAX_NAMES_BYTES];
static _Atomic uint32_t shared_size;
static atomic_bool knows_shared;

// pace_needs_shared reports whether the process is about to take shortcuts without knowing which files are shared.
bool pace_needs_shared(void)
{
	return !knows_shared && spent(&idle_looks, now());
}

void pace_learn_shared(const struct plan *plan)
{
	struct section section = plan->head.shared;
	if (section.size > sizeof shared_names || atomic_exchange(&knows_shared, true))
		return;
	memcpy(shared_names, plan->head_bytes + section.at, section.size);
	shared_size = section.size;
}

static bool is_shared(const char *path)
{
	struct owner owner;
	return shared_size && match(shared_names, shared_size, base_name(path), &owner);
}

static bool at_limit(const struct waste *waste)
{
	return waste->count >= waste->limit;
}

// stopped notes that the process is about to create a file, and reports whether that is to get no layout.
static bool stopped(struct waste *waste)
{
	if (!at_limit(waste))
		return false;
	int64_t time = now(), forgiven = (time - waste->last) / PAUSE, passed = waste->passed + 1;
	atomic_store_explicit(&waste->last, time, memory_order_relaxed);
	atomic_store_explicit(&waste->passed, passed, memory_order_relaxed);
	if (forgiven <= 0 && (passed < PROBE_EVERY || time - waste->tried < PAUSE))
		return true;
	int64_t count = waste->limit - (forgiven > 0 ? forgiven : 1);
	waste->count = count > 0 ? count : 0;
	return false;
}

bool pace_stopped(const char *path)
{
	return stopped(&wasted[kind_of(base_name(path))]);
}

static void add_waste(int kind)
{
	wasted[kind].count++;
	wasted[kind].passed = 0;
	wasted[kind].last = wasted[kind].tried = now();
}

void pace_unwanted(const char *path)
{
	add_waste(kind_of(base_name(path)));
}

bool pace_may_list(void)
{
	if (spent(&lists, now()))
		return false;
	spend(&lists);
	return true;
}

bool pace_may_measure(void)
{
	return !spent(&vain_measures, now());
}

void pace_measured_in_vain(void)
{
	spend(&vain_measures);
}

// Each entry is the hash of a directory as the program spells it, with a shortcut in its two lowest bits.
static _Atomic uint64_t directories[64];

static uint64_t directory_key(int dirfd, const char *path)
{
	return (hash(path, (size_t)(base_name(path) - path)) + (uint64_t)dirfd * 0x9E3779B97F4A7C15U) << 2;
}

enum shortcut pace_shortcut(int dirfd, const char *path)
{
	if ((at_limit(&wasted[OTHER]) || at_limit(&wasted[NAMED])) && pace_stopped(path))
		return PASS;
	// Another rank may have just made a shared file. An open before its layout is set would give it the default.
	if (!spent(&idle_looks, now()) || is_shared(path))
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
			wasted[kind].count = 0;
		} else {
			add_waste(kind);
			tally_add((struct event){
				.kind = EVENT_SMALL,
				.size = size,
				.time = now(),
				.wasted = {(uint32_t)wasted[OTHER].count, (uint32_t)wasted[NAMED].count},
			});
		}
	}
	errno = saved;
}
