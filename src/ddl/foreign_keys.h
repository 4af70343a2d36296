/*
 * foreign_keys.h
 *		DDL on foreign keys that have a distributed table at either end.
 */
#ifndef DIST_JOIN_FOREIGN_KEYS_H
#define DIST_JOIN_FOREIGN_KEYS_H

#include "ddl/utility.h"

/* foreign_keys.c */
extern void process_with_foreign_keys(const UtilityCall *call);
extern void note_created_object(Oid class, Oid object);

/* hide_shards.c */
extern void hide_shards(Oid relid);
extern void reveal_shards(void);
extern void forget_hidden_shards(void);

/* truncate.c */
extern const UtilityCall *with_cascaded_tables(const UtilityCall *call);

#endif /* DIST_JOIN_FOREIGN_KEYS_H */
