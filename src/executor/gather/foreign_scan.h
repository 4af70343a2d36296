/*
 * foreign_scan.h
 *		Reading one foreign table, where no GATHER does.
 */
#ifndef DIST_JOIN_FOREIGN_SCAN_H
#define DIST_JOIN_FOREIGN_SCAN_H

#include "foreign/fdwapi.h"

#include "executor/gather/gather_param.h"
#include "executor/gather/remote_query.h"

/* The fdw_private list of a ForeignScan.  Its fdw_exprs are the parameters. */
typedef enum ForeignPrivate
{
	FOREIGN_SQL,			 /* String */
	FOREIGN_COLUMNS,		 /* integer list: the attnums of what it returns */
	FOREIGN_PARAM_TYPES,	 /* Strings */
	FOREIGN_FALLIBLE_PARAMS, /* integer list: those that could raise an error */
	FOREIGN_FUNCTIONS, /* OID list: those that the user must be allowed to call */
	FOREIGN_USES_LOCALE, /* Boolean */
	FOREIGN_IS_SMALL,	/* Boolean: are all of its rows best fetched at once? */
	FOREIGN_LOCKS_ROWS, /* Boolean: does the SQL have a FOR UPDATE or the like? */
	FOREIGN_CURSOR, /* the CurrentOfExpr whose ctid precedes the parameters, or NULL */
	FOREIGN_PRIVATE_ITEMS
} ForeignPrivate;

/* A scan's first fetch.  Each later one is larger, up to the option fetch_size. */
#define FIRST_FETCH_ROWS 100

extern RemoteQuery *prepare_planned_query(ForeignScanState *node, AclMode needs,
										  GatherParams *params);
extern List *planned_runs(ForeignScanState *node, const RemoteQuery *query,
						  GatherParams *params);

extern void begin_foreign_scan(ForeignScanState *node, int eflags);
extern TupleTableSlot *iterate_foreign_scan(ForeignScanState *node);
extern void rescan_foreign_scan(ForeignScanState *node);
extern void end_foreign_scan(ForeignScanState *node);
extern void explain_foreign_scan(ForeignScanState *node,
								 struct ExplainState *es);
extern void refetch_foreign_row(EState *estate, ExecRowMark *mark, Datum ctid,
								TupleTableSlot *slot, bool *updated);

#endif /* DIST_JOIN_FOREIGN_SCAN_H */
