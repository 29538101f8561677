// This file reads and writes the bytes in which Lustre gives and takes layouts.
#include "layout.h"

static bool parse_striping(struct layout *layout, struct component *component, const char *bytes, size_t size)
{
	struct striping striping;
	size_t at = sizeof striping;
	if (size < at)
		return false;
	memcpy(&striping, bytes, at);
	component->pattern = striping.pattern ? striping.pattern : PATTERN_RAID0;
	component->stripe_size = striping.stripe_size;
	component->count = striping.count;
	if (striping.magic == MAGIC_V3 && size >= at + POOL_BYTES) {
		memcpy(component->pool, bytes + at, POOL_BYTES - 1);
		at += POOL_BYTES;
	} else if (striping.magic != MAGIC_V1) {
		return false; // This includes a default in which the user has listed OSTs.
	}
	bool has_objects =
		component == layout->component && (!layout->composite || component->flags & FLAG_HAS_OBJECTS);
	for (struct object object; has_objects && size - at >= sizeof object; at += sizeof object) {
		if (layout->listed == striping.count || layout->listed == MAX_STRIPES)
			break;
		memcpy(&object, bytes + at, sizeof object);
		layout->osts[layout->listed++] = (uint16_t)object.ost;
	}
	return component->pattern == PATTERN_MDT ||
	       (component->pattern & ~(uint32_t)PATTERN_OVERSTRIPING) == PATTERN_RAID0;
}

bool layout_parse(struct layout *layout, const char *bytes, size_t size)
{
	struct composite_header header;
	memset(layout, 0, sizeof *layout);
	layout->components = 1;
	layout->component[0] = (struct component){.end = UINT64_MAX, .pattern = PATTERN_RAID0};
	if (size < sizeof header)
		return size == 0; // No default at all means the file system's plain one.
	memcpy(&header, bytes, sizeof header);
	if (header.magic != MAGIC_COMPOSITE && header.magic != MAGIC_SELF_EXTENDING)
		return parse_striping(layout, layout->component, bytes, size);

	struct composite_entry entry;
	if (!header.components || header.components > MAX_COMPONENTS ||
	    size < sizeof header + header.components * sizeof entry)
		return false;
	layout->composite = true;
	layout->components = header.components;
	layout->extra_mirrors = header.extra_mirrors;
	for (size_t i = 0; i < header.components; i++) {
		memcpy(&entry, bytes + sizeof header + i * sizeof entry, sizeof entry);
		layout->component[i] = (struct component){.start = entry.start, .end = entry.end, .flags = entry.flags};
		if (entry.flags & ~(uint32_t)(FLAG_PREFERRED | FLAG_HAS_OBJECTS | FLAG_EXTENSION) ||
		    entry.offset > size || entry.size > size - entry.offset ||
		    !parse_striping(layout, &layout->component[i], bytes + entry.offset, entry.size))
			return false;
	}
	return true;
}

static size_t append(char *bytes, size_t at, const void *more, size_t size)
{
	memcpy(bytes + at, more, size);
	return at + size;
}

// Only the first component lists OSTs, and none has a start index. Lustre takes the first component's objects at
// once, so a bad OST fails a call of ours. In a later component it would fail the program's write.
static size_t append_striping(char *bytes, size_t at, const struct layout *layout, size_t index)
{
	const struct component *component = &layout->component[index];
	size_t listed = index == 0 ? layout->listed : 0;
	struct striping striping = {
		.magic = listed		      ? MAGIC_SPECIFIC
			 : component->pool[0] ? MAGIC_V3
					      : MAGIC_V1,
		.pattern = component->pattern,
		.stripe_size = component->stripe_size,
		.count = component->count,
		.first_ost = ANY_OST,
	};
	at = append(bytes, at, &striping, sizeof striping);
	if (striping.magic != MAGIC_V1)
		at = append(bytes, at, component->pool, POOL_BYTES);
	for (size_t i = 0; i < listed; i++)
		at = append(bytes, at, &(struct object){.ost = layout->osts[i]}, sizeof(struct object));
	return at;
}

_Static_assert(MAX_COMPONENTS * 128UL + MAX_STRIPES * sizeof(struct object) <= MAX_LAYOUT_BYTES, "every layout fits");

size_t layout_encode(const struct layout *layout, char *bytes)
{
	if (!layout->composite)
		return append_striping(bytes, 0, layout, 0);
	struct composite_header header = {
		.magic = MAGIC_COMPOSITE, .components = layout->components, .extra_mirrors = layout->extra_mirrors};
	size_t at = sizeof header + layout->components * sizeof(struct composite_entry);
	for (size_t i = 0; i < layout->components; i++) {
		const struct component *component = &layout->component[i];
		struct composite_entry entry = {.flags = component->flags,
						.start = component->start,
						.end = component->end,
						.offset = (uint32_t)at};
		at = append_striping(bytes, at, layout, i);
		entry.size = (uint32_t)at - entry.offset;
		append(bytes, sizeof header + i * sizeof entry, &entry, sizeof entry);
	}
	header.size = (uint32_t)at;
	append(bytes, 0, &header, sizeof header);
	return at;
}

bool layout_matches(const struct layout *asked, const struct layout *got)
{
	if (got->components != asked->components || got->extra_mirrors != asked->extra_mirrors)
		return false;
	for (size_t i = 0; i < asked->components; i++) {
		const struct component *a = &asked->component[i], *g = &got->component[i];
		if (!striped(a))
			continue;
		// Lustre cuts a count to the OSTs that there are, and to the stripes that fit in the component.
		bool cut = g->count < a->count && (g->count > 1 || a->end - a->start <= g->stripe_size);
		if ((a->pool[0] && !same_pool(a->pool, g->pool)) || (a->count && a->count != g->count && !cut))
			return false;
	}
	return !asked->listed || (got->listed && got->listed <= asked->listed &&
				  memcmp(asked->osts, got->osts, got->listed * sizeof got->osts[0]) == 0);
}
