/*
 * deform.h
 *		Taking heap tuples apart, one column of a batch at a time.
 */
#ifndef DIST_JOIN_DEFORM_H
#define DIST_JOIN_DEFORM_H

#include "access/htup.h"

#include "columns/vector.h"

typedef struct Deformer Deformer;

extern Deformer *deformer_create(TupleDesc desc, const Bitmapset *attnos);
extern void deformer_start(Deformer *deformer, const HeapTupleHeader *tuples,
						   int count);
extern Vector deform_column(Deformer *deformer, AttrNumber attno,
							Selection rows);

#endif /* DIST_JOIN_DEFORM_H */
