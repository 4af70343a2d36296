/*
 * call.h
 *		Kernels: loops that stand in for a strict function of core's.
 */
#ifndef DIST_JOIN_CALL_H
#define DIST_JOIN_CALL_H

#include "executor/kernels/scope.h"

typedef struct CallExpr CallExpr;

/*
 * "a" is the first argument, and "b" the last; any between are constants.  No value is a
 * null, unless the kernel takes those.
 */
typedef void (*KernelLoop)(CallExpr *call, const Datum *a, const Datum *b,
						   Datum *restrict result, int count);

#define KERNEL(name) \
	void name(CallExpr *call, const Datum *a, const Datum *b, \
			  Datum *restrict result, int count)

typedef struct Kernel
{
	KernelLoop loop;  /* NULL if there is no kernel */
	bool takes_nulls; /* the zeros of nulls do it no harm */
	int option;		  /* these two are the loop's own */
	const void *data;
} Kernel;

struct CallExpr
{
	VectorExpr base;
	Kernel kernel;
	List *args;
	Vector *inputs;
	FunctionCallInfo fcinfo;
	NumericSpace *numerics;
	VectorSpace *compact; /* the arguments and the result, without the nulls */
};

/* A kernel leaves to this whatever is unusual, and so raises exactly core's errors. */
extern Datum call_core(CallExpr *call, Datum a, Datum b);

extern Kernel arithmetic_kernel(Oid function, List *args);
extern Kernel comparison_kernel(Oid function, Oid collation);
extern Kernel text_kernel(Oid function, List *args, Oid collation);

#endif /* DIST_JOIN_CALL_H */
