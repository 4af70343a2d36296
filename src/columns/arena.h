/*
 * arena.h
 *		Copies of values that are all freed at once.
 */
#ifndef DIST_JOIN_ARENA_H
#define DIST_JOIN_ARENA_H

#include "columns/vector.h"

/* Unlike a memory context's chunks, its values have no headers and are not rounded up. */
typedef struct Arena
{
	MemoryContext context;
	char *next;
	Size room;
	Size used;
} Arena;

extern void arena_init(Arena *arena);
extern void arena_reset(Arena *arena);
extern Datum arena_copy(Arena *arena, Shape shape, Datum pointer);

/* A value that is not null, which then lasts as long as the arena's contents. */
static inline Datum
arena_keep(Arena *arena, Shape shape, Datum value)
{
	return is_pointer(shape, value) ? arena_copy(arena, shape, value) : value;
}

#endif /* DIST_JOIN_ARENA_H */
