/*
 * words.h
 *		The names in a piece of SQL or PL/pgSQL, and what each could stand for.
 */
#ifndef DIST_JOIN_WORDS_H
#define DIST_JOIN_WORDS_H

#include "nodes/pg_list.h"

typedef enum WordKind
{
	WORD_CALL,	/* a parenthesis follows */
	WORD_TABLE, /* it is where a table or a WITH query belongs */
	WORD_WITH,	/* it is given to a WITH query */
	WORD_TYPE,	/* it is where only a type belongs */
	WORD_OTHER, /* a keyword, a variable, a column; or else a type */
	WORD_OPERATOR,
	WORD_STRING
} WordKind;

typedef struct Word
{
	WordKind kind;
	char *schema; /* or whatever else comes before a dot; or NULL */
	char *name;
	bool is_keyword;   /* it could be one: it has no quotes and no dot */
	bool is_field;	   /* it could be one: it follows a dot */
	bool is_handler;   /* it is the WHEN that follows EXCEPTION */
	bool takes_number; /* it is an operator, with just a number on its right */
	int nargs;		   /* of a call; -1 if SQL has a syntax for them */
	char *first_argument; /* if that is a string */
} Word;

extern List *find_words(const char *source, bool *has_from);
extern int token_location(const char *source, int place);

#endif /* DIST_JOIN_WORDS_H */
