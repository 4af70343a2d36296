/*
 * node.h
 *		What all plan nodes that return batches have in common.
 */
#ifndef DIST_JOIN_NODE_H
#define DIST_JOIN_NODE_H

#include "nodes/extensible.h"

#include "columns/rows.h"
#include "executor/vector/projector.h"

/* Among a CustomScan's flags: it is a VectorNode, and is to return batches. */
#define CUSTOMPATH_RETURNS_BATCHES 0x10000

/* Such a node's custom_private starts with these.  Its own fields follow. */
typedef enum VectorField
{
	FIELD_UNUSED, /* the columns of its result, from 0, that its parent ignores */
	FIELD_QUAL, /* conditions that are not in the Plan, so that core leaves them alone */
	FIRST_OWN_FIELD
} VectorField;

typedef struct VectorNode VectorNode;

typedef struct VectorMethods
{
	CustomExecMethods core;
	BatchReader read; /* these two take the node */
	ColumnLoader load;

	/*
	 * The input that a column comes from, and its number there.  NULL unless dropping a row of
	 * that input only removes rows with its value from the result.  A node need not have this.
	 */
	PlanState *(*input_of)(VectorNode *node, const Var *var, AttrNumber *attno);
} VectorMethods;

struct VectorNode
{
	CustomScanState css;
	Projector *projector; /* of its result */
	List *filters;		  /* RuntimeFilters from joins above */
	RowReader *rows;	  /* if it is asked for rows after all */
};

/* Tells our nodes from other CustomScans.  None of them can mark a position. */
extern void vector_cannot_mark(CustomScanState *node);

#define VECTOR_CORE_METHODS(name, begin, exec, end, rescan, explain) \
	.CustomName = (name), .BeginCustomScan = (begin), \
	.ExecCustomScan = (exec), .EndCustomScan = (end), \
	.ReScanCustomScan = (rescan), .ExplainCustomScan = (explain), \
	.MarkPosCustomScan = vector_cannot_mark

static inline const VectorMethods *
vector_methods(const VectorNode *node)
{
	return (const VectorMethods *) node->css.methods;
}

static inline void *
plan_field(const void *node, int field)
{
	return list_nth(
		((CustomScan *) ((const PlanState *) node)->plan)->custom_private,
		field);
}

extern VectorNode *as_vector_node(PlanState *node);
extern Node *new_vector_node(Size size, const VectorMethods *methods);
extern Bitmapset *unused_columns(const VectorNode *node);
extern void vector_begin(VectorNode *node, int eflags);
extern const VectorBatch *vector_next(PlanState *node);
extern TupleTableSlot *vector_next_row(CustomScanState *node);
extern void vector_restart(VectorNode *node);
extern void vector_rescan_input(PlanState *input);
extern void vector_end(CustomScanState *node);

#endif /* DIST_JOIN_NODE_H */
