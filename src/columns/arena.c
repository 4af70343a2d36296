/*
 * arena.c
 *		Copies of values that are all freed at once.
 */
#include "postgres.h"

#include "utils/expandeddatum.h"

#include "columns/arena.h"

#define MIN_BLOCK_SIZE 4096
#define MAX_BLOCK_SIZE (256 * 1024)

void
arena_init(Arena *arena)
{
	*arena = (Arena){AllocSetContextCreate(
		CurrentMemoryContext, "dist_join values", ALLOCSET_DEFAULT_SIZES)};
}

void
arena_reset(Arena *arena)
{
	MemoryContextReset(arena->context);
	*arena = (Arena){arena->context};
}

static inline char *
allocate(Arena *arena, Size size, bool is_aligned)
{
	Size padding = is_aligned ? -(uintptr_t) arena->next % MAXIMUM_ALIGNOF : 0;
	char *start;

	if (unlikely(padding + size > arena->room))
	{
		arena->room = Max(
			size, Min(Max(arena->used / 2, MIN_BLOCK_SIZE), MAX_BLOCK_SIZE));
		arena->next = MemoryContextAlloc(arena->context, arena->room);
		padding = 0;
	}
	start = arena->next + padding;
	arena->next = start + size;
	arena->room -= padding + size;
	arena->used += padding + size;
	return start;
}

/* As datumCopy() does, this leaves a toasted value where it is. */
Datum
arena_copy(Arena *arena, Shape shape, Datum pointer)
{
	const char *from = DatumGetPointer(pointer);
	Size size;
	char *to;

	if (shape.form == FORM_FIXED)
		return PointerGetDatum(
			memcpy(allocate(arena, shape.length, true), from, shape.length));

	if (unlikely(VARATT_IS_EXTERNAL_EXPANDED(from)))
	{
		size = EOH_get_flat_size(DatumGetEOHP(pointer));
		to = allocate(arena, size, true);
		EOH_flatten_into(DatumGetEOHP(pointer), to, size);
		return PointerGetDatum(to);
	}

	size = VARSIZE_ANY(from);
	to = allocate(arena, size, !VARATT_IS_SHORT(from));
	return PointerGetDatum(memcpy(to, from, size));
}
