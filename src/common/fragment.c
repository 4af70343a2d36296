/*
 * fragment.c
 *		Packing fragments and requests for the trip to a datanode.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "libpq/pqformat.h"

#include "common/compat.h"
#include "common/fragment.h"

static void
pack_stream(StringInfo buf, const StreamSpec *stream)
{
	pq_sendint32(buf, stream->kind);
	pq_sendbyte(buf, stream->from_coordinator);
	pq_sendint32(buf, stream->fallback);
	pq_sendfloat8(buf, stream->row_limit);
	pq_sendfloat8(buf, stream->rows);
	pq_sendint32(buf, stream->ncolumns);
	for (int i = 0; i < stream->ncolumns; i++)
		pq_sendfloat8(buf, stream->ndistinct[i]);
	pack_ints(buf, stream->route);
	pack_ints(buf, stream->keys);
	pq_sendint32(buf, stream->nhot);
	for (int i = 0; i < stream->nhot; i++)
		pq_sendint64(buf, stream->hot[i]);
	pq_sendbyte(buf, stream->keeps_nulls);
	pq_sendbyte(buf, stream->is_reply);
	pack_string(buf, stream->decision);
}

static void
pack_copy(StringInfo buf, const CopyScan *copy)
{
	pq_sendint32(buf, copy->relid);
	pack_ints(buf, copy->attnums);
	pack_string(buf, copy->schema);
	pack_string(buf, copy->table);
	pack_string(buf, copy->header);
	pack_string(buf, copy->select);
	pack_string(buf, copy->nulls);
	pq_sendint32(buf, copy->stream);
}

bytea *
fragment_pack(const Fragment *fragment)
{
	StringInfoData buf;

	pq_begintypsend(&buf);
	pq_sendint32(&buf, list_length(fragment->datanodes));
	foreach_ptr (Datanode, datanode, fragment->datanodes)
	{
		pack_string(&buf, datanode->name);
		pack_string(&buf, datanode->node_id);
		pack_string(
			&buf, list_nth(fragment->shards, foreach_current_index(datanode)));
	}
	pack_string(&buf, fragment->body);
	pq_sendint32(&buf, fragment->ncolumns);
	pq_sendint32(&buf, list_length(fragment->streams));
	foreach_ptr (StreamSpec, stream, fragment->streams)
		pack_stream(&buf, stream);
	pack_strings(&buf, fragment->param_types);
	pq_sendbyte(&buf, fragment->uses_locale);
	pq_sendint32(&buf, list_length(fragment->copies));
	foreach_ptr (CopyScan, copy, fragment->copies)
		pack_copy(&buf, copy);
	pack_ints(&buf, fragment->helpers);
	if (fragment->helpers != NIL)
		pack_string(&buf, fragment->helpers_body);
	return pq_endtypsend(&buf);
}

bytea *
request_pack(const Request *request, const Fragment *fragment)
{
	StringInfoData buf;

	pq_begintypsend(&buf);
	pq_sendbytes(&buf, (const char *) &request->token, sizeof(Token));
	pq_sendint32(&buf, request->node);
	pq_sendbyte(&buf, request->alone);
	pq_sendint32(&buf, request->per_host);
	pq_sendbyte(&buf, request->in_order);
	pq_sendbyte(&buf, request->send_early);
	pq_sendbyte(&buf, request->explain.wanted);
	pq_sendint32(&buf, request->explain.node);
	pq_sendbyte(&buf, request->explain.analyze);
	pq_sendbyte(&buf, request->explain.verbose);
	pq_sendbyte(&buf, request->explain.costs);
	pq_sendbyte(&buf, request->explain.buffers);
	pq_sendbyte(&buf, request->explain.timing);
	pq_sendint32(&buf, request->explain.format);
	foreach_ptr (ParamValue, param, request->params)
		pack_param(&buf, param);
	for (int i = 0; i < list_length(fragment->copies); i++)
		pq_sendint64(&buf, request->copy_versions[i]);
	return pq_endtypsend(&buf);
}

static double
unpack_estimate(StringInfo buf)
{
	double value = pq_getmsgfloat8(buf);

	require_valid(isfinite(value) && value >= 0);
	return value;
}

static StreamSpec *
unpack_stream(StringInfo buf, int nnodes)
{
	StreamSpec *stream = palloc0(sizeof(StreamSpec));

	stream->kind = unpack_below(buf, STREAM_KINDS);
	stream->from_coordinator = unpack_bool(buf);
	require_valid(!stream->from_coordinator || stream->kind != STREAM_LOCAL);
	stream->fallback = unpack_count(buf);
	stream->row_limit = unpack_estimate(buf);
	stream->rows = unpack_estimate(buf);
	stream->ncolumns = unpack_below(buf, MaxTupleAttributeNumber + 1);
	stream->ndistinct = palloc(stream->ncolumns * sizeof(double));
	for (int i = 0; i < stream->ncolumns; i++)
		stream->ndistinct[i] = unpack_estimate(buf);
	stream->route = unpack_ints(buf, nnodes);
	require_valid(stream->route != NIL || stream->kind == STREAM_BROADCAST ||
				  stream->kind == STREAM_LOCAL);
	stream->keys = unpack_ints(buf, stream->ncolumns);
	stream->nhot = unpack_count(buf);
	stream->hot = palloc(stream->nhot * sizeof(uint64));
	for (int i = 0; i < stream->nhot; i++)
		stream->hot[i] = pq_getmsgint64(buf);
	stream->keeps_nulls = unpack_bool(buf);
	require_valid(!stream->keeps_nulls ||
				  (stream->kind == STREAM_PART_LOCAL && stream->keys != NIL));
	stream->is_reply = unpack_bool(buf);
	require_valid(!stream->is_reply || stream->keys != NIL);
	stream->decision = unpack_string(buf);
	return stream;
}

static CopyScan *
unpack_copy(StringInfo buf, int nstreams)
{
	CopyScan *copy = palloc(sizeof(CopyScan));

	copy->relid = pq_getmsgint(buf, 4);
	copy->attnums = unpack_ints(buf, MaxHeapAttributeNumber + 1);
	copy->schema = unpack_string(buf);
	copy->table = unpack_string(buf);
	copy->header = unpack_string(buf);
	copy->select = unpack_string(buf);
	copy->nulls = unpack_string(buf);
	copy->stream = unpack_below(buf, nstreams + 1);
	return copy;
}

Fragment *
fragment_unpack(const bytea *packed)
{
	StringInfoData buf = begin_unpacking(packed);
	Fragment *fragment = palloc0(sizeof(Fragment));

	for (int n = unpack_count(&buf); n > 0; n--)
	{
		Datanode *datanode = palloc0(sizeof(Datanode));

		datanode->name = unpack_string(&buf);
		datanode->node_id = unpack_string(&buf);
		fragment->datanodes = lappend(fragment->datanodes, datanode);
		fragment->shards = lappend(fragment->shards, unpack_string(&buf));
	}
	fragment->body = unpack_string(&buf);
	fragment->ncolumns = unpack_below(&buf, MaxTupleAttributeNumber + 1);
	for (int n = unpack_count(&buf); n > 0; n--)
		fragment->streams =
			lappend(fragment->streams,
					unpack_stream(&buf, list_length(fragment->datanodes)));
	fragment->param_types = unpack_strings(&buf);
	fragment->uses_locale = unpack_bool(&buf);
	for (int n = unpack_count(&buf); n > 0; n--)
		fragment->copies =
			lappend(fragment->copies,
					unpack_copy(&buf, list_length(fragment->streams)));
	fragment->helpers = unpack_ints(&buf, list_length(fragment->datanodes));
	if (fragment->helpers != NIL)
		fragment->helpers_body = unpack_string(&buf);
	pq_getmsgend(&buf);
	return fragment;
}

Request *
request_unpack(const bytea *packed, const Fragment *fragment)
{
	StringInfoData buf = begin_unpacking(packed);
	Request *request = palloc0(sizeof(Request));

	pq_copymsgbytes(&buf, (char *) &request->token, sizeof(Token));
	request->node = unpack_below(&buf, list_length(fragment->datanodes));
	request->alone = unpack_bool(&buf);
	request->per_host = unpack_below(&buf, PG_INT32_MAX);
	request->in_order = unpack_bool(&buf);
	request->send_early = unpack_bool(&buf);
	request->explain.wanted = unpack_bool(&buf);
	request->explain.node =
		unpack_below(&buf, list_length(fragment->datanodes));
	request->explain.analyze = unpack_bool(&buf);
	request->explain.verbose = unpack_bool(&buf);
	request->explain.costs = unpack_bool(&buf);
	request->explain.buffers = unpack_bool(&buf);
	request->explain.timing = unpack_bool(&buf);
	request->explain.format = unpack_below(&buf, EXPLAIN_FORMAT_YAML + 1);
	for (int n = list_length(fragment->param_types); n > 0; n--)
		request->params = lappend(request->params, unpack_param(&buf));
	request->copy_versions =
		palloc(list_length(fragment->copies) * sizeof(int64));
	for (int i = 0; i < list_length(fragment->copies); i++)
		request->copy_versions[i] = pq_getmsgint64(&buf);
	pq_getmsgend(&buf);
	return request;
}

/* The statement that one datanode runs. */
char *
fragment_sql(const Fragment *fragment, int node)
{
	const char *shards = list_nth(fragment->shards, node);
	const char *body = list_member_int(fragment->helpers, node)
						   ? fragment->helpers_body
						   : fragment->body;
	const char *comma = shards[0] != '\0' ? ", " : "";
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "WITH %s", shards);
	foreach_ptr (CopyScan, copy, fragment->copies)
	{
		const char *select = copy->select;

		if (copy->stream > 0)
		{
			appendStringInfo(&sql,
							 "%s" STREAM_NAME_PREFIX "%d AS MATERIALIZED (%s)",
							 comma, copy->stream, copy->nulls);
			select = psprintf("TABLE " STREAM_NAME_PREFIX "%d", copy->stream);
			comma = ", ";
		}
		appendStringInfo(&sql, "%s%s AS NOT MATERIALIZED (%s)", comma,
						 copy->header, select);
		comma = ", ";
	}

	/* A write may read no table but its target, which is no WITH item. */
	if (comma[0] == '\0' && body[0] != ',')
		resetStringInfo(&sql);
	else if (comma[0] == '\0')
		body++;
	appendStringInfoString(&sql, body);
	return sql.data;
}

/* The nodes that a stream may send rows to, each once. */
List *
stream_receivers(const StreamSpec *stream, int nnodes)
{
	List *nodes = NIL;

	for (int node = 0; node < nnodes; node++)
	{
		if (stream->kind != STREAM_REDISTRIBUTE ||
			list_member_int(stream->route, node))
			nodes = lappend_int(nodes, node);
	}
	return nodes;
}
