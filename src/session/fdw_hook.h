/*
 * fdw_hook.h
 *		Replacing some of postgres_fdw's callbacks.
 */
#ifndef DIST_JOIN_FDW_HOOK_H
#define DIST_JOIN_FDW_HOOK_H

#include "foreign/fdwapi.h"

typedef void (*FdwAmendment)(FdwRoutine *routine);

extern void amend_postgres_fdw(FdwAmendment amendment);

#endif /* DIST_JOIN_FDW_HOOK_H */
