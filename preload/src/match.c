// This file matches paths against the patterns that ostler makes of the user's templates.
#include "ostler.h"

// A pattern with many wildcards could take exponential time, so a search gives up after this many steps.
enum { MAX_STEPS = 10000, MAX_DIGITS = 20, FIELD_BYTES = 3 };

struct search {
	const char *end; // This is the end of the pattern.
	struct owner owner;
	int steps;
};

static bool match_rest(struct search *search, const char *pattern, const char *text);

// match_number tries the longest number first, so that "f.12.tmp" is rank 12's under the pattern "f.{rank}*".
static bool match_number(struct search *search, const char *field, const char *text)
{
	size_t width = field[2] ? (size_t)field[2] : 1, digits = 0;
	while (digits < MAX_DIGITS && text[digits] >= '0' && text[digits] <= '9')
		digits++;
	for (; digits >= width; digits--) {
		bool padded_too_far = digits > width && text[0] == '0';
		if (padded_too_far || !match_rest(search, field + FIELD_BYTES, text + digits))
			continue;
		int64_t value = 0;
		for (size_t i = 0; i < digits && value <= UINT32_MAX; i++)
			value = value * 10 + (text[i] - '0');
		if (field[1] == FIELD_RANK)
			search->owner.rank = value;
		else if (field[1] == FIELD_NUMBER)
			search->owner.number = value;
		return true;
	}
	return false;
}

static bool match_rest(struct search *search, const char *pattern, const char *text)
{
	for (; pattern < search->end && *pattern; pattern++, text++) {
		if (*pattern != *text)
			return false;
	}
	if (pattern == search->end)
		return !*text;
	search->steps++;
	if (search->end - pattern < FIELD_BYTES || search->steps > MAX_STEPS)
		return false;
	if (pattern[1] != FIELD_NAME && pattern[1] != FIELD_ANY)
		return match_number(search, pattern, text);
	for (; !match_rest(search, pattern + FIELD_BYTES, text); text++) {
		if (!*text || (*text == '/' && pattern[1] == FIELD_NAME))
			return false;
	}
	return true;
}

const struct pattern *match(const char *patterns, size_t size, const char *text, struct owner *owner)
{
	for (size_t at = 0; size - at >= sizeof(struct pattern);) {
		const struct pattern *pattern = (const struct pattern *)(patterns + at);
		size_t length = pattern->length_low | (size_t)pattern->length_high << 8;
		at += sizeof *pattern + length;
		if (at > size)
			break;
		struct search search = {.end = pattern->text + length, .owner = {NOBODY, NOBODY}};
		if (match_rest(&search, pattern->text, text)) {
			*owner = search.owner;
			return pattern;
		}
	}
	return NULL;
}
