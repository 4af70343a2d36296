/*
 * foreign_key.h
 *		Foreign keys, and the triggers that core has made for them.
 */
#ifndef DIST_JOIN_FOREIGN_KEY_H
#define DIST_JOIN_FOREIGN_KEY_H

#include "nodes/nodes.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

/* One of the two tables of a foreign key, and its columns. */
typedef struct KeyEnd
{
	Oid relid;
	AttrNumber attnums[INDEX_MAX_KEYS];
	Oid types[INDEX_MAX_KEYS];	/* never domains */
	Oid equals[INDEX_MAX_KEYS]; /* operators between its own values */
} KeyEnd;

typedef struct ForeignKey
{
	NameData name;
	int ncolumns;
	KeyEnd referencing;
	KeyEnd referenced;
	Oid equals[INDEX_MAX_KEYS]; /* with the referenced value on the left */

	/* Those of the referenced columns that are not deterministic, or InvalidOid. */
	Oid collations[INDEX_MAX_KEYS];

	bool matches_full;
	bool is_valid;
	bool has_period;
	char on_update; /* FKCONSTR_ACTION_ codes */
	char on_delete;
	int ncleared; /* the columns that ON DELETE SET names, or else all */
	AttrNumber cleared[INDEX_MAX_KEYS];
} ForeignKey;

extern ForeignKey *get_foreign_key(Oid constraint);

extern const Trigger *get_trigger(Relation rel, Oid trigger);
extern bool is_on_referenced_table(const Trigger *trigger);
extern const KeyEnd *end_of_trigger(const ForeignKey *key,
									const Trigger *trigger);
extern CmdType trigger_command(const Trigger *trigger);
extern List *key_triggers(Relation rel, CmdType command);
extern List *own_triggers(Relation rel, CmdType command);

extern bool concerns_foreign_keys(Oid leaf, CmdType command, Oid table,
								  List *assigned);
extern bool is_in_shards(Oid relid);

#endif /* DIST_JOIN_FOREIGN_KEY_H */
