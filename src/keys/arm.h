/*
 * arm.h
 *		What DDL has to do for foreign keys that span nodes.
 */
#ifndef DIST_JOIN_ARM_H
#define DIST_JOIN_ARM_H

/* arm.c */
extern void arm_table(Oid relid);

/* validate.c */
extern void validate_foreign_key(Oid constraint);

#endif /* DIST_JOIN_ARM_H */
