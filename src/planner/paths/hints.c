/*
 * hints.c
 *		Hints that say how a side of a join is to move, in GaussDB's spelling.
 *
 * A hint only ranks the ways that the planner has found, so it cannot change an answer.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "parser/scanner.h"
#include "parser/scansup.h"
#include "utils/guc.h"

#include "common/compat.h"
#include "planner/paths/join_search.h"
#include "planner/paths/paths.h"

#define HINT_START "/*+"

typedef struct Hint
{
	char *text;
	bool is_negated;
	bool broadcasts; /* or else it redistributes */
	bool is_found;	 /* has any join such a side? */
	List *names;	 /* of the FROM items that make up the side, as Strings */
} Hint;

static const char *
skip_blanks(const char *next)
{
	while (scanner_isspace(*next) || *next == ',')
		next++;
	return next;
}

/* Read an identifier as SQL would, and move past it.  NULL if there is none. */
static char *
read_name(const char **cursor)
{
	const char *start = skip_blanks(*cursor);
	const char *next = start;
	StringInfoData name;

	if (*next != '"')
	{
		while (*next && !scanner_isspace(*next) && !strchr("(),\"", *next))
			next++;
		*cursor = next;
		return next > start
				   ? downcase_truncate_identifier(start, next - start, false)
				   : NULL;
	}

	initStringInfo(&name);
	while (*++next && !(*next == '"' && *++next != '"'))
		appendStringInfoChar(&name, *next);
	*cursor = next;
	return name.data;
}

/* [no] broadcast(name ...) or the like; NULL if the text is no such thing. */
static Hint *
read_hint(const char **cursor)
{
	Hint *hint = palloc0(sizeof(Hint));
	const char *start = *cursor;
	char *word = read_name(cursor);

	if (word && (hint->is_negated = strcmp(word, "no") == 0))
		word = read_name(cursor);
	*cursor = skip_blanks(*cursor);
	if (word == NULL || **cursor != '(')
		return NULL;
	hint->broadcasts = strcmp(word, "broadcast") == 0;

	(*cursor)++;
	for (char *name; (name = read_name(cursor)) != NULL;)
		hint->names = list_append_unique(hint->names, makeString(name));
	if (**cursor != ')' || hint->names == NIL ||
		!(hint->broadcasts || strcmp(word, "redistribute") == 0))
		return NULL;
	hint->text = pnstrdup(start, ++*cursor - start);
	return hint;
}

static List *
read_comment(List *hints, const char *next)
{
	while (*(next = skip_blanks(next)) != '\0')
	{
		const char *start = next;
		Hint *hint = read_hint(&next);

		if (hint)
		{
			hints = lappend(hints, hint);
			continue;
		}
		next =
			strchr(start, ')') ? strchr(start, ')') + 1 : start + strlen(start);

		/* It may be meant for pg_hint_plan. */
		if (GetConfigOption("pg_hint_plan.enable_hint", true, false) == NULL)
			ereport(
				WARNING, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("unrecognized hint \"%s\"",
					   pnstrdup(start, next - start)),
				errhint(
					"Write broadcast(t) or redistribute(t), perhaps after \"no\"."));
	}
	return hints;
}

/* Add the text of the hints in what is between two tokens: blanks and comments. */
static List *
find_comments(List *comments, const char *next, const char *end)
{
	const char *opened = NULL;
	int depth = 0;

	for (; next < end - 1; next++)
	{
		if (depth == 0 && next[0] == '-' && next[1] == '-')
			next += strcspn(next, "\r\n");
		else if (next[0] == '/' && next[1] == '*')
		{
			opened = depth++ == 0 ? next : opened;
			next++;
		}
		else if (depth > 0 && next[0] == '*' && next[1] == '/')
		{
			if (--depth == 0 && opened[2] == '+')
				comments =
					lappend(comments, pnstrdup(opened + 3, next - opened - 3));
			next++;
		}
	}
	return comments;
}

/* The hint comments of the statement at a location.  Core's scanner skips strings. */
static List *
statement_comments(const char *sql, int location)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner =
		scanner_init(sql, &extra, &ScanKeywords, ScanKeywordTokens);
	List *comments = NIL;
	int last_end = 0;
	int token;

	extra.escape_string_warning = false;
	do
	{
		core_YYSTYPE value;
		YYLTYPE start;

		token = core_yylex(&value, &start, scanner);
		comments = find_comments(comments, sql + last_end, sql + start);

		/* The scanner puts a zero byte after the current token. */
		last_end = start + strlen(extra.scanbuf + start);
		if (token == ';' && start >= location)
			break;
		if (token == ';')
			comments = NIL;
	} while (token != 0);
	scanner_finish(scanner);
	return comments;
}

List *
parse_hints(const char *sql, int location)
{
	List *hints = NIL;

	if (sql == NULL || strstr(sql, HINT_START) == NULL)
		return NIL;
	foreach_ptr (char, comment, statement_comments(sql, location))
		hints = read_comment(hints, comment);
	return hints;
}

static bool
names_side(const Hint *hint, const PlannerInfo *root, const RelOptInfo *side)
{
	Relids items = bms_intersect(side->relids, root->all_baserels);

	for (int i = -1; (i = bms_next_member(items, i)) >= 0;)
	{
		if (!list_member(
				hint->names,
				makeString(root->simple_rte_array[i]->eref->aliasname)))
			return false;
	}
	return bms_num_members(items) == list_length(hint->names);
}

/* Note the hints that a side obeys or breaks by going somewhere, or with NULL by staying. */
void
judge_move(const JoinSearch *search, int side, const Distribution *to,
		   Needs *needs)
{
	foreach_ptr (Hint, hint, planning->hints)
	{
		Bitmapset **set = hint->is_negated ? &needs->broken : &needs->obeyed;

		if (!names_side(hint, search->root, search->rels[side]))
			continue;
		hint->is_found = true;
		if (to && hint->broadcasts == (to->kind == DIST_REPLICATED))
			*set = bms_add_member(bms_copy(*set), foreach_current_index(hint));
	}
}

void
report_hints(const Planning *finished)
{
	foreach_ptr (Hint, hint, finished->hints)
	{
		int number = foreach_current_index(hint);

		if (!hint->is_found ||
			(hint->is_negated ? bms_is_member(number, finished->broken)
							  : !bms_is_member(number, finished->obeyed)))
			ereport(
				WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("hint \"%s\" was not used", hint->text),
				hint->is_found
					? errdetail(
						  "No join that gives the right answer can follow it.")
					: errdetail("No join on the datanodes has such a side."));
	}
}
