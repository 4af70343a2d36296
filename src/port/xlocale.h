/*
 * xlocale.h
 *		Stand-in for a header that glibc 2.26 merged into <locale.h>.
 *
 * A PostgreSQL built against an older glibc still includes it.  This directory
 * is searched last, so a system that has the real header uses that.
 */
#include <locale.h>
