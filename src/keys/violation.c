/*
 * violation.c
 *		The errors of a foreign key.
 *
 * Core's function for them is not exported.  Applications match on their text, so the
 * messages are core's, which also gives them its translations.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "common/compat.h"
#include "keys/keys.h"
#include "transaction/command.h"

typedef struct KeyText
{
	bool is_shown; /* only to one who could read it */
	StringInfoData names;
	StringInfoData values;
} KeyText;

static KeyText
describe_key(const ForeignKey *key, const KeyEnd *end, const Key *values)
{
	Oid userid = current_actor();
	bool reads_table =
		pg_class_aclcheck(end->relid, userid, ACL_SELECT) == ACLCHECK_OK;
	KeyText text = {check_enable_rls(end->relid, userid, true) != RLS_ENABLED};

	initStringInfo(&text.names);
	initStringInfo(&text.values);
	for (int i = 0; i < key->ncolumns; i++)
	{
		const char *comma = i > 0 ? ", " : "";
		Oid output;

		text.is_shown &= reads_table || pg_attribute_aclcheck(
											end->relid, end->attnums[i], userid,
											ACL_SELECT) == ACLCHECK_OK;
		getTypeOutputInfo(end->types[i], &output, &(bool){false});
		appendStringInfo(&text.names, "%s%s", comma,
						 get_attname(end->relid, end->attnums[i], false));
		appendStringInfo(&text.values, "%s%s", comma,
						 values->isnull[i] ? "null"
										   : OidOutputFunctionCall(
												 output, values->values[i]));
	}
	return text;
}

/* A referencing row lacks its referenced row. */
void
report_orphan(const ForeignKey *key, const Key *values)
{
	Relation rel = table_open(key->referencing.relid, AccessShareLock);
	const char *referenced = get_rel_name(key->referenced.relid);
	KeyText text = describe_key(key, &key->referencing, values);

	ereport(
		ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
		errmsg(
			"insert or update on table \"%s\" violates foreign key constraint \"%s\"",
			RelationGetRelationName(rel), NameStr(key->name)),
		count_nulls(key, values) > 0
			? errdetail(
				  "MATCH FULL does not allow mixing of null and nonnull key values.")
		: text.is_shown
			? errdetail("Key (%s)=(%s) is not present in table \"%s\".",
						text.names.data, text.values.data, referenced)
			: errdetail("Key is not present in table \"%s\".", referenced),
		errtableconstraint(rel, NameStr(key->name)));
}

/* A key that is gone is still referred to. */
void
report_reference(const Duty *duty, const Key *values)
{
	const ForeignKey *key = duty->key;
	Relation rel = table_open(key->referencing.relid, AccessShareLock);
	const char *referencing = RelationGetRelationName(rel);
	const char *referenced = get_rel_name(key->referenced.relid);
	KeyText text = describe_key(key, &key->referenced, values);

	if (RESTRICT_HAS_OWN_ERROR && duty->action == FKCONSTR_ACTION_RESTRICT)
		ereport(
			ERROR, errcode(ERRCODE_RESTRICT_VIOLATION),
			errmsg(
				"update or delete on table \"%s\" violates RESTRICT setting of foreign key constraint \"%s\" on table \"%s\"",
				referenced, NameStr(key->name), referencing),
			text.is_shown
				? errdetail("Key (%s)=(%s) is referenced from table \"%s\".",
							text.names.data, text.values.data, referencing)
				: errdetail("Key is referenced from table \"%s\".",
							referencing),
			errtableconstraint(rel, NameStr(key->name)));

	ereport(
		ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
		errmsg(
			"update or delete on table \"%s\" violates foreign key constraint \"%s\" on table \"%s\"",
			referenced, NameStr(key->name), referencing),
		text.is_shown
			? errdetail("Key (%s)=(%s) is still referenced from table \"%s\".",
						text.names.data, text.values.data, referencing)
			: errdetail("Key is still referenced from table \"%s\".",
						referencing),
		errtableconstraint(rel, NameStr(key->name)));
}
