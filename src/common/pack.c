/*
 * pack.c
 *		The parts that commands for datanodes are made of.
 *
 * Anyone may call dist_join.serve(), so unpacking trusts nothing.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"

#include "common/compat.h"
#include "common/pack.h"

/* NULL stands for null. */
ParamValue *
text_param(char *text)
{
	ParamValue *param = palloc(sizeof(ParamValue));

	*param = (ParamValue){.is_known = true, .is_constant = true, .text = text};
	return param;
}

void
pack_string(StringInfo buf, const char *string)
{
	pq_sendint32(buf, strlen(string));
	pq_sendbytes(buf, string, strlen(string));
}

void
pack_optional_string(StringInfo buf, const char *string)
{
	pq_sendbyte(buf, string != NULL);
	if (string)
		pack_string(buf, string);
}

void
pack_strings(StringInfo buf, List *strings)
{
	pq_sendint32(buf, list_length(strings));
	foreach_ptr (char, string, strings)
		pack_string(buf, string);
}

void
pack_ints(StringInfo buf, List *ints)
{
	pq_sendint32(buf, list_length(ints));
	foreach_int (value, ints)
		pq_sendint32(buf, value);
}

void
pack_param(StringInfo buf, const ParamValue *param)
{
	pq_sendbyte(buf, param->is_known);
	pq_sendbyte(buf, param->is_constant);
	pack_optional_string(buf, param->text);
	pq_sendbyte(buf, param->failure != NULL);
	if (param->failure)
	{
		pq_sendint32(buf, param->failure->sqlerrcode);
		pack_optional_string(buf, param->failure->message);
		pack_optional_string(buf, param->failure->detail);
		pack_optional_string(buf, param->failure->hint);
	}
}

void
require_valid(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid command from a coordinator"));
}

StringInfoData
begin_unpacking(const bytea *packed)
{
	return (StringInfoData){.data = VARDATA_ANY(packed),
							.len = VARSIZE_ANY_EXHDR(packed)};
}

bool
unpack_bool(StringInfo buf)
{
	return pq_getmsgbyte(buf) != 0;
}

/* An integer from 0 to limit - 1. */
int
unpack_below(StringInfo buf, int limit)
{
	uint32 value = pq_getmsgint(buf, 4);

	require_valid(value < (uint32) limit);
	return value;
}

/* Nothing can have more parts than there are bytes. */
int
unpack_count(StringInfo buf)
{
	return unpack_below(buf, buf->len);
}

char *
unpack_string(StringInfo buf)
{
	int length = unpack_count(buf);
	const char *bytes = pq_getmsgbytes(buf, length);

	pg_verifymbstr(bytes, length, false);
	return pnstrdup(bytes, length);
}

char *
unpack_optional_string(StringInfo buf)
{
	return unpack_bool(buf) ? unpack_string(buf) : NULL;
}

List *
unpack_strings(StringInfo buf)
{
	List *strings = NIL;

	for (int n = unpack_count(buf); n > 0; n--)
		strings = lappend(strings, unpack_string(buf));
	return strings;
}

List *
unpack_ints(StringInfo buf, int limit)
{
	List *ints = NIL;

	for (int n = unpack_count(buf); n > 0; n--)
		ints = lappend_int(ints, unpack_below(buf, limit));
	return ints;
}

ParamValue *
unpack_param(StringInfo buf)
{
	ParamValue *param = palloc0(sizeof(ParamValue));

	param->is_known = unpack_bool(buf);
	param->is_constant = unpack_bool(buf);
	param->text = unpack_optional_string(buf);
	if (unpack_bool(buf))
	{
		param->failure = palloc0(sizeof(ErrorData));
		param->failure->elevel = ERROR;
		param->failure->sqlerrcode = pq_getmsgint(buf, 4);
		param->failure->message = unpack_optional_string(buf);
		param->failure->detail = unpack_optional_string(buf);
		param->failure->hint = unpack_optional_string(buf);
	}
	return param;
}
