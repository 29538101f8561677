// This file learns, as the library is loaded, what the process is and whether the library is wanted in it.
#include "ostler.h"

#include <stdlib.h>
#include <sys/auxv.h>

struct process process = {.rank = NOBODY};

// ostler looks for this text to tell whether a library is its own.
EXPORT const char ostler_release[] = "libostler " OSTLER_RELEASE;

// AddressSanitizer aborts a program in which another library is loaded before its own, unless it is told not to.
// ASAN_OPTIONS tells it too, but scripts often replace that variable.
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

bool join(char *path, const char *text)
{
	size_t used = strlen(path), more = strlen(text);
	if (used + more >= PATH_MAX)
		return false;
	memcpy(path + used, text, more + 1);
	return true;
}

uint64_t hash(const char *text, size_t length)
{
	uint64_t sum = length;
	size_t at = 0;
	for (; at + sizeof sum <= length; at += sizeof sum) {
		uint64_t word;
		memcpy(&word, text + at, sizeof word);
		sum = ((sum ^ word) * 0x9E3779B97F4A7C15U) ^ (sum >> 29);
	}
	for (; at < length; at++)
		sum = sum * 131 + (uint8_t)text[at];
	return (sum ^ (sum >> 32)) * 0x9E3779B97F4A7C15U;
}

static int64_t number_in(const char *variable)
{
	const char *text = getenv(variable);
	if (!text || !*text)
		return NOBODY;
	int64_t value = 0;
	for (; *text; text++) {
		if (*text < '0' || *text > '9' || value > INT32_MAX)
			return NOBODY;
		value = value * 10 + (*text - '0');
	}
	return value;
}

static int64_t own_rank(void)
{
	// Launchers nest, as when srun starts torchrun or mpirun's daemons, so the innermost kinds come first.
	// Where a variable is also set outside any rank, a second one has to confirm it.
	static const char *const variables[][2] = {
		{"RANK", "LOCAL_RANK"},
		{"OMPI_COMM_WORLD_RANK"},
		{"MV2_COMM_WORLD_RANK"},
		{"PMI_RANK"},
		{"PMIX_RANK"},
		{"PALS_RANKID"},
		{"ALPS_APP_PE"},
		{"FLUX_TASK_RANK"},
		{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
	};
	for (size_t i = 0; i < LENGTH(variables); i++) {
		int64_t rank = number_in(variables[i][0]);
		if (rank != NOBODY && (!variables[i][1] || getenv(variables[i][1])))
			return rank;
	}
	return NOBODY;
}

static bool listed(const char *list, const char *program)
{
	size_t length = strlen(program);
	while (list && *list) {
		size_t item = strcspn(list, ",");
		if (item == length && memcmp(list, program, length) == 0)
			return true;
		list += item + (list[item] == ',');
	}
	return false;
}

// leave_environment keeps the library out of the programs that this one starts. It edits the variable in place,
// since a shell or Go's runtime reads the strings that the kernel passed and would not see a setenv.
static void leave_environment(void)
{
	static const char name[] = "/libostler.so";
	char *list = getenv("LD_PRELOAD");
	for (char *entry = list; entry && *entry;) {
		size_t length = strcspn(entry, ": "), suffix = sizeof name - 1;
		char *next = entry + length + (entry[length] != '\0');
		if (length < suffix || memcmp(entry + length - suffix, name, suffix) != 0) {
			entry = next;
			continue;
		}
		if (!*next && entry > list)
			entry--; // The last entry takes the separator before it along.
		size_t rest = strlen(next);
		memmove(entry, next, rest);
		memset(entry + rest, 0, (size_t)(next - entry));
	}
}

__attribute__((constructor)) static void start(void)
{
	int saved = errno;
	const char *folder = getenv("OSTLER_PRELOAD_PLAN");
	const char *executable = (const char *)getauxval(AT_EXECFN);
	const char *program = base_name(executable ? executable : "");
	if (listed(getenv("OSTLER_PRELOAD_NEVER"), program)) {
		leave_environment();
	} else if (folder && folder[0] == '/' && !getauxval(AT_SECURE)) {
		process.rank = own_rank();
		process.identity = (uint32_t)(hash(program, strlen(program)) >> 32) + (uint32_t)process.rank;
		join(process.folder, folder);
	}
	errno = saved;
}
