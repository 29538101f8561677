// These are the files that ostler and the library exchange, in little-endian order. The other side is
// internal/launch/library/format.go. A library reads only plans that were written for its own source, so the
// format can change freely.
#ifndef OSTLER_FORMAT_H
#define OSTLER_FORMAT_H

#include <stdint.h>

enum {
	RELEASE_BYTES = 32,
	POOL_BYTES = 16,
	MAX_STRIPES = 2000,
	MAX_EXTENTS = 16,
	MAX_HEAD_BYTES = 256 << 10,
	MAX_NAMES_BYTES = 1024,
};

// A section is a range of bytes within the head.
struct section {
	uint32_t at, size;
};

// A plan starts with this head and its sections. Then comes a packed wish for each file, in the order of their ranks.
struct plan_head {
	char release[RELEASE_BYTES];
	uint64_t version; // This is the advice's.
	uint64_t device;  // Lustre gives a file system the same device number on every client.
	uint32_t head_size, files, wish_size;
	uint32_t ost_limit;
	uint32_t small_files, unused; // A process stops setting layouts after this many small files in a row.
	char list_pool[POOL_BYTES];   // Every OST that a wish lists is known to be in this pool.
	char root_pool[POOL_BYTES];   // A plain default that names no pool inherits this one.
	char asked_pool[POOL_BYTES];  // The user asked for this pool.
	struct section stop_file;     // While this path exists, no layout is set. It ends in a zero byte.
	struct section patterns;      // These match whole paths.
	struct section names;	      // These match the last element of the paths that the user named.
	struct section shared;	      // These match those of them that several ranks may race to create.
	struct section ladder;	      // This is the packed wish for files of unknown size.
};

enum use {
	USE_NAMED,   // The user named this very file.
	USE_ADVISED, // The file matches a wildcard, or seems to be a temporary name for a named file.
	USE_LADDER,  // Nothing is known about the file.
};

// In a pattern's text, a zero byte starts a field of three bytes: zero, the kind, and the least number of digits.
struct pattern {
	uint8_t use, length_low, length_high;
	char text[];
};

enum field {
	FIELD_RANK = 'r',
	FIELD_NUMBER = 'f',
	FIELD_DIGITS = 'd',
	FIELD_NAME = '*', // This matches any text without a slash.
	FIELD_ANY = '/',  // This matches any text.
};

enum {
	WISH_LADDER = 1, // It improves only on a default of one stripe.
	WISH_COUNTS = 2, // Its extents stand for those of the directory's default, of which only the counts may change.
};

struct extent {
	uint64_t end;
	uint32_t stripe_size; // Zero keeps the inherited size.
	uint32_t count;
};

// A wish is the layout that the advice would like. In its packed form each array has only its used elements.
struct wish {
	uint32_t rank, number;
	uint16_t flags, extents, listed, unused;
	struct extent extent[MAX_EXTENTS];
	uint16_t osts[MAX_STRIPES]; // These are for the first extent.
};

enum event_kind {
	EVENT_PLANNED = 1, // The layout was read back as it was asked for.
	EVENT_REFUSED,	   // Lustre refused the layout.
	EVENT_DIFFERENT,   // Lustre accepted the layout, and the file has another.
	EVENT_SMALL,	   // A file that got a layout was closed while still small.
	EVENT_LARGE,	   // A large file that was open for writing was closed, whoever made it.
};

// A node's tally is a series of events.
struct event {
	uint16_t kind, error;
	uint32_t identity; // This is the process's.
	uint32_t rank;
	uint32_t index; // This is the place of the wish whose OSTs were named, or UINT32_MAX.
	uint64_t version;
	uint64_t size;
	uint64_t device, inode; // These are a large file's.
	// A later process like this one takes over the count of wasted layouts, as of this time on the node's clock.
	int64_t time;
	uint32_t wasted[2];
};

#endif
