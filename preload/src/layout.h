// These are the structures and numbers of Lustre's user API that describe a layout.
#ifndef OSTLER_LAYOUT_H
#define OSTLER_LAYOUT_H

#include "ostler.h"

enum {
	MAGIC_V1 = 0x0BD10BD0,
	MAGIC_V3 = 0x0BD30BD0,	     // A pool follows the striping.
	MAGIC_SPECIFIC = 0x0BD50BD0, // A pool and the OSTs to use follow the striping.
	MAGIC_COMPOSITE = 0x0BD60BD0,
	MAGIC_SELF_EXTENDING = 0x0BD80BD0,

	PATTERN_RAID0 = 0x001,
	PATTERN_MDT = 0x100,
	PATTERN_OVERSTRIPING = 0x200,

	FLAG_PREFERRED = 0x06,
	FLAG_HAS_OBJECTS = 0x10,
	FLAG_EXTENSION = 0x40, // The component is the room into which the one before it grows.

	ANY_OST = 0xFFFF,
};

struct composite_header {
	uint32_t magic, size, generation;
	uint16_t flags, components, extra_mirrors;
	uint8_t unused[14];
};

struct composite_entry {
	uint32_t id, flags;
	uint64_t start, end;
	uint32_t offset, size;
	uint8_t unused[16];
};

struct striping {
	uint32_t magic, pattern;
	uint8_t unused[16];
	uint32_t stripe_size;
	uint16_t count, first_ost;
};

struct object {
	uint8_t unused[20];
	uint32_t ost;
};

// A striped component is one that has, or will have, objects on OSTs.
static inline bool striped(const struct component *component)
{
	return component->pattern != PATTERN_MDT && !(component->flags & FLAG_EXTENSION);
}

static inline bool same_pool(const char *a, const char *b)
{
	return strncmp(a, b, POOL_BYTES) == 0;
}

#endif
