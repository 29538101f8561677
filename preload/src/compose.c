// This file fits a wish to the layout that the file would have inherited. The directory's pool, mirrors and kinds of
// component are somebody's policy, and stay.
#include "layout.h"

static bool has_one_stripe(const struct layout *layout)
{
	return !layout->composite && layout->component[0].count <= 1;
}

// is_simple reports whether a layout says no more than how wide a file is in one pool.
static bool is_simple(const struct layout *layout)
{
	for (size_t i = 0; i < layout->components; i++) {
		const struct component *component = &layout->component[i];
		if (component->flags || component->pattern == PATTERN_MDT ||
		    !same_pool(component->pool, layout->component[0].pool))
			return false;
	}
	return layout->extra_mirrors == 0;
}

static bool replace(struct layout *layout, const struct plan *plan)
{
	const struct wish *wish = &plan->wish;
	struct component inherited = layout->component[0];
	bool was_plain = !layout->composite;
	if (was_plain && !inherited.pool[0])
		memcpy(inherited.pool, plan->head.root_pool, POOL_BYTES - 1);
	const char *pool = plan->head.asked_pool[0] ? plan->head.asked_pool : inherited.pool;
	layout->composite = wish->extents > 1;
	layout->components = wish->extents;
	for (size_t i = 0; i < wish->extents; i++) {
		const struct extent *extent = &wish->extent[i];
		struct component *component = &layout->component[i];
		*component = (struct component){
			.start = i ? extent[-1].end : 0,
			.end = extent->end,
			.pattern = PATTERN_RAID0,
			.stripe_size = extent->stripe_size,
			.count = (uint16_t)extent->count,
		};
		// A component must end on a stripe's boundary.
		bool fits = inherited.stripe_size &&
			    (extent->end == UINT64_MAX || extent->end % inherited.stripe_size == 0);
		if (!extent->stripe_size && was_plain && fits)
			component->stripe_size = inherited.stripe_size;
		memcpy(component->pool, pool, POOL_BYTES - 1);
	}
	const struct component *first = layout->component;
	return !was_plain || layout->composite || !same_pool(pool, inherited.pool) ||
	       first->count != (inherited.count ? inherited.count : 1) ||
	       (first->count != 1 && first->stripe_size != inherited.stripe_size);
}

// recount gives each component the count of the wish's extent that ends where it does.
static bool recount(struct layout *layout, const struct wish *wish)
{
	bool changed = false;
	for (size_t i = 0; i < layout->components; i++) {
		struct component *component = &layout->component[i];
		bool extends = i + 1 < layout->components && component[1].flags & FLAG_EXTENSION;
		uint64_t end = extends ? component[1].end : component->end;
		for (size_t j = 0; j < wish->extents && striped(component); j++) {
			uint16_t count = (uint16_t)wish->extent[j].count;
			if (wish->extent[j].end == end && count && count != component->count) {
				component->count = count;
				changed = true;
			}
		}
	}
	return changed;
}

static bool may_list(const struct layout *layout, const struct plan *plan)
{
	const struct component *first = layout->component;
	const struct wish *wish = &plan->wish;
	// Lustre takes objects later for a mirror, or for a self-extending component that repeats itself.
	bool later = layout->extra_mirrors || (layout->components > 1 && first[1].flags & FLAG_EXTENSION);
	// Lustre accepts a list that leaves the pool, and then drops the pool and its quota.
	bool in_pool = !first->pool[0] || same_pool(first->pool, plan->head.list_pool);
	if (!wish->listed || later || !in_pool || !striped(first) || first->end != wish->extent[0].end)
		return false;
	// An index beyond the last OST has crashed an MDS.
	for (size_t i = 0; i < wish->listed; i++) {
		if (wish->osts[i] >= plan->head.ost_limit)
			return false;
	}
	return true;
}

bool compose(struct layout *layout, const struct plan *plan)
{
	const struct wish *wish = &plan->wish;
	for (size_t i = 0; i < layout->components; i++) {
		if (layout->component[i].pattern & PATTERN_OVERSTRIPING ||
		    layout->component[i].flags & FLAG_HAS_OBJECTS)
			return false;
	}
	if ((wish->flags & WISH_LADDER && !has_one_stripe(layout)) || (wish->flags & WISH_COUNTS && !layout->composite))
		return false;
	bool changed =
		is_simple(layout) && !(wish->flags & WISH_COUNTS) ? replace(layout, plan) : recount(layout, wish);
	layout->listed = may_list(layout, plan) ? wish->listed : 0;
	if (!layout->listed)
		return changed;
	memcpy(layout->osts, wish->osts, wish->listed * sizeof wish->osts[0]);
	// An extent's count is that of its distinct OSTs, so a longer list names some twice.
	if (wish->listed > wish->extent[0].count)
		layout->component[0].pattern |= PATTERN_OVERSTRIPING;
	layout->component[0].count = wish->listed;
	return true;
}
