/*
 * planning.c
 *		What we know during one run of core's planner.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "planner/paths/planning.h"

Planning *planning = NULL;

static void
forget_rel(void *rel)
{
	if (planning && planning->rels)
		hash_search(planning->rels, &rel, HASH_REMOVE, NULL);
}

/* Our state for a relation, made on first use. */
RelState *
rel_state(RelOptInfo *rel)
{
	RelState *state;
	bool found;

	if (planning->rels == NULL)
	{
		HASHCTL control = {.keysize = sizeof(RelOptInfo *),
						   .entrysize = sizeof(RelState),
						   .hcxt = planning->context};

		planning->rels = hash_create("dist_join relations", 32, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	state = hash_search(planning->rels, &rel, HASH_ENTER, &found);
	if (found)
		return state;
	*state = (RelState){.rel = rel};

	/*
	 * The genetic optimizer throws its relations away, and reuses the memory.
	 */
	if (GetMemoryChunkContext(rel) != planning->context)
	{
		MemoryContextCallback *callback = MemoryContextAlloc(
			GetMemoryChunkContext(rel), sizeof(MemoryContextCallback));

		*callback = (MemoryContextCallback){.func = forget_rel, .arg = rel};
		MemoryContextRegisterResetCallback(GetMemoryChunkContext(rel),
										   callback);
	}
	return state;
}

List *
rel_candidates(RelOptInfo *rel)
{
	const RelState *state =
		planning->rels ? hash_search(planning->rels, &rel, HASH_FIND, NULL)
					   : NULL;

	return state ? state->candidates : NIL;
}
