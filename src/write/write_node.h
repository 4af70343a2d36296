/*
 * write_node.h
 *		The plan node that stands for a write on a distributed table.
 */
#ifndef DIST_JOIN_WRITE_NODE_H
#define DIST_JOIN_WRITE_NODE_H

#include "nodes/extensible.h"

extern const CustomScanMethods write_methods;

#endif /* DIST_JOIN_WRITE_NODE_H */
