/*
 * objects.h
 *		Keeping types, functions and the like alike on the datanodes.
 */
#ifndef DIST_JOIN_OBJECTS_H
#define DIST_JOIN_OBJECTS_H

#include "catalog/objectaccess.h"

#include "ddl/utility.h"

/* objects.c */
extern void process_ddl_with_objects(const UtilityCall *call);
extern void note_object_access(ObjectAccessType access, Oid class, Oid object);
extern bool has_changed_objects(void);
extern void forget_object_changes(void);

/* domain.c */
extern Oid altered_domain(const AlterDomainStmt *stmt);
extern List *validated_checks(Oid domain);
extern void validate_on_shards(Oid domain, Oid constraint);

/* provide.c */
extern void init_providing(void);

/* repeated.c */
extern void note_carried_statement(const Node *stmt);
extern bool is_about_objects(const Node *stmt);
extern char *tolerant_command(const Node *stmt, const char *sql);
extern void finish_repeating(List *statements);

#endif /* DIST_JOIN_OBJECTS_H */
