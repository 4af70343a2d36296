/*
 * words.c
 *		The names in a piece of SQL or PL/pgSQL, and what each could stand for.
 *
 * PL/pgSQL resolves a statement only when it first runs it, and with the types
 * that it then has.  So we go by core's scanner, and by where a name stands.
 * Where that leaves a doubt, a name is taken to stand for more than it does.
 */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "parser/scanner.h"

#include "common/compat.h"
#include "common/portable.h"
#include "objects/words.h"

/* As scanner.h promises.  The header that has them is not installed. */
enum
{
	TOKEN_NAME = 258,
	TOKEN_UNICODE_NAME,
	TOKEN_FLOAT,
	TOKEN_STRING,
	TOKEN_OPERATOR = 265,
	TOKEN_INTEGER,
	TOKEN_CAST = 268,
	TOKEN_ASSIGN = 270,
	TOKEN_LESS_EQUALS = 272,
	TOKEN_GREATER_EQUALS,
	TOKEN_NOT_EQUALS
};

typedef struct Token
{
	int code;
	char *text; /* of a name, a string or an operator */
	bool is_quoted;
	int location;
} Token;

typedef struct Reader
{
	List *tokens;
	int next;
	List *words;
	bool has_from;
	bool is_declaring; /* between DECLARE and BEGIN */
} Reader;

/* FROM separates their arguments. */
static const char *const special_calls[] = {"extract", "overlay", "position",
											"substring", "trim"};

static const char *const ends_of_from[] = {
	"except", "group",	"having", "intersect", "into",	"limit", "loop",
	"order",  "select", "set",	  "union",	   "where", "window"};

/* Syntax that looks for an operator by a name that is not written. */
static const struct
{
	const char *keyword;
	const char *operators[4];
} hidden_operators[] = {{"between", {"<", "<=", ">", ">="}},
						{"case", {"="}},
						{"distinct", {"="}},
						{"ilike", {"~~*", "!~~*"}},
						{"in", {"=", "<>"}},
						{"join", {"="}},
						{"like", {"~~", "!~~"}},
						{"nullif", {"="}},
						{"similar", {"~", "!~"}}};

static Token *
make_token(int code, const core_YYSTYPE *value, const char *source,
		   int location)
{
	Token *token = palloc0(sizeof(Token));

	token->code = code == TOKEN_UNICODE_NAME ? TOKEN_NAME : code;
	token->is_quoted = source[location] == '"';
	token->location = location;
	if (token->code == TOKEN_NAME || code == TOKEN_STRING ||
		code == TOKEN_OPERATOR)
		token->text = value->str;
	else if (code >= TOKEN_LESS_EQUALS)
		token->text = code == TOKEN_LESS_EQUALS		 ? "<="
					  : code == TOKEN_GREATER_EQUALS ? ">="
													 : "<>";
	else if (code <= UCHAR_MAX && strchr("+-*/%^<>=", code))
		token->text = psprintf("%c", code);
	return token;
}

static List *
scan(const char *source)
{
	static const ScanKeywordList no_keywords = {0};
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(source, &extra, &no_keywords, NULL);
	List *tokens = NIL;
	core_YYSTYPE value;
	YYLTYPE location;
	int code;

	extra.escape_string_warning = false;
	while ((code = core_yylex(&value, &location, scanner)) != 0)
		tokens = lappend(tokens, make_token(code, &value, source, location));
	scanner_finish(scanner);
	return tokens;
}

static const Token *
token_at(const Reader *reader, int place)
{
	static const Token none = {0};

	return place >= 0 && place < list_length(reader->tokens)
			   ? list_nth(reader->tokens, place)
			   : &none;
}

static bool
is_keyword(const Token *token, const char *keyword)
{
	return token->code == TOKEN_NAME && !token->is_quoted &&
		   strcmp(token->text, keyword) == 0;
}

static Word *
add_word(Reader *reader, WordKind kind, const char *name)
{
	Word *word = palloc0(sizeof(Word));

	word->kind = kind;
	word->name = pstrdup(name);
	reader->words = lappend(reader->words, word);
	return word;
}

/* Takes in a name with its qualifiers. */
static Word *
read_name(Reader *reader)
{
	bool follows_dot = token_at(reader, reader->next - 1)->code == '.';
	const Token *first = token_at(reader, reader->next++);
	Word *word = add_word(reader, WORD_OTHER, first->text);

	while (token_at(reader, reader->next)->code == '.' &&
		   token_at(reader, reader->next + 1)->text != NULL)
	{
		const Token *part = token_at(reader, reader->next + 1);

		word->schema = word->name;
		word->name = part->text;
		if (part->code != TOKEN_NAME)
			word->kind = WORD_OPERATOR;
		reader->next += 2;
	}
	word->is_field = word->schema != NULL || follows_dot;
	word->is_keyword = !word->is_field && !first->is_quoted;
	word->is_handler =
		is_keyword(first, "when") &&
		is_keyword(token_at(reader, reader->next - 2), "exception");

	for (int i = 0; word->is_keyword && i < lengthof(hidden_operators); i++)
	{
		const char *const *names = hidden_operators[i].operators;

		if (strcmp(word->name, hidden_operators[i].keyword) != 0)
			continue;
		for (int j = 0; j < 4 && names[j]; j++)
			add_word(reader, WORD_OPERATOR, names[j]);
	}
	return word;
}

/* Does AS (, AS MATERIALIZED or AS NOT come next? */
static bool
with_query_follows(const Reader *reader)
{
	const Token *second = token_at(reader, reader->next + 1);

	return is_keyword(token_at(reader, reader->next), "as") &&
		   (second->code == '(' || is_keyword(second, "materialized") ||
			is_keyword(second, "not"));
}

/* With no cast or operator after it, which could make something else of it. */
static bool
number_follows(const Reader *reader)
{
	int code = token_at(reader, reader->next)->code;
	int after = token_at(reader, reader->next + 1)->code;

	return (code == TOKEN_INTEGER || code == TOKEN_FLOAT) &&
		   after != TOKEN_CAST && after != TOKEN_OPERATOR;
}

/* In a cast, or in a declaration.  Of table.column%TYPE, it is the table. */
static void
note_if_type(const Reader *reader, int start, Word *word)
{
	const Token *before = token_at(reader, start - 1);
	int after = token_at(reader, reader->next)->code;
	bool has_percent = after == '%';
	const Token *attribute = token_at(reader, reader->next + 1);

	if (has_percent && is_keyword(attribute, "type") && word->schema)
	{
		word->name = word->schema;
		word->schema = reader->next - start > 3
						   ? token_at(reader, reader->next - 5)->text
						   : NULL;
		word->kind = WORD_TYPE;
	}
	else if (before->code == TOKEN_CAST ||
			 (has_percent && is_keyword(attribute, "rowtype")) ||
			 after == TOKEN_STRING ||
			 (is_keyword(before, "as") && (after == ')' || after == '[')) ||
			 (reader->is_declaring && before->code == TOKEN_NAME &&
			  !is_keyword(before, "declare")))
		word->kind = WORD_TYPE;
}

static bool
introduces_table(const Reader *reader, int place, bool is_special_call)
{
	const Token *token = token_at(reader, place);
	const Token *before = token_at(reader, place - 1);

	if (is_keyword(token, "from"))
		return !is_special_call && !is_keyword(before, "distinct");
	if (is_keyword(token, "into"))
		return is_keyword(before, "insert") || is_keyword(before, "merge");
	if (is_keyword(token, "update"))
		return !is_keyword(before, "for") && !is_keyword(before, "key") &&
			   !is_keyword(before, "do");
	return is_keyword(token, "join") || is_keyword(token, "table");
}

static int read_list(Reader *reader, bool wants_table, bool is_special_call);

static void
read_call(Reader *reader, Word *word)
{
	const Token *first = token_at(reader, ++reader->next);
	bool is_special = word->is_keyword && IS_AMONG(word->name, special_calls);

	word->kind = WORD_CALL;
	word->first_argument = first->code == TOKEN_STRING ? first->text : NULL;
	word->nargs = read_list(reader, false, is_special);
	if (is_special || is_keyword(token_at(reader, reader->next), "within"))
		word->nargs = -1;
}

/*
 * Reads up to the end, or through the bracket that closes the list.  Returns how
 * many arguments that would be, or -1 if there is no telling.
 */
static int
read_list(Reader *reader, bool wants_table, bool is_special_call)
{
	int begin = reader->next;
	bool in_from = wants_table;
	bool has_order = false;
	int commas = 0;

	check_stack_depth();
	while (reader->next < list_length(reader->tokens))
	{
		int start = reader->next;
		const Token *token = token_at(reader, start);
		bool is_table = wants_table;
		Word *word;

		wants_table = false;
		if (token->code != TOKEN_NAME)
		{
			reader->next++;
			if (token->code == ')' || token->code == ']')
				break;
			if (token->code == '(' || token->code == '[')
				read_list(reader, is_table, false);
			else if (token->code == TOKEN_STRING)
				add_word(reader, WORD_STRING, token->text);
			else if (token->text)
				add_word(reader, WORD_OPERATOR, token->text)->takes_number =
					number_follows(reader);
			commas += token->code == ',';
			in_from &= token->code != ';';
			wants_table = in_from && token->code == ',';
			continue;
		}

		word = read_name(reader);
		has_order |= is_keyword(token, "order");
		if (is_keyword(token, "declare") || is_keyword(token, "begin"))
			reader->is_declaring = is_keyword(token, "declare");
		if (word->is_keyword &&
			introduces_table(reader, start, is_special_call))
			reader->has_from = in_from = wants_table = true;
		else if (word->is_keyword &&
				 (IS_AMONG(word->name, ends_of_from) ||
				  (is_table &&
				   (is_keyword(token, "values") || is_keyword(token, "with")))))
			in_from = false;
		else if (is_table && is_keyword(token, "rows") &&
				 is_keyword(token_at(reader, reader->next), "from"))
			continue;
		else if (is_table &&
				 (is_keyword(token, "only") || is_keyword(token, "lateral")))
			wants_table = true;
		else if (is_table && is_keyword(token_at(reader, start - 1), "into"))
			word->kind = WORD_TABLE;
		else if (token_at(reader, reader->next)->code == '(')
			read_call(reader, word);
		else if (is_table)
			word->kind = WORD_TABLE;
		else
			note_if_type(reader, start, word);

		if (with_query_follows(reader))
			add_word(reader, WORD_WITH, word->name);
	}
	if (has_order || token_at(reader, begin)->code == '*')
		return -1;
	return reader->next == begin + 1 ? 0 : commas + 1;
}

/* Returns Words.  *has_from says if there is any place for a table. */
List *
find_words(const char *source, bool *has_from)
{
	Reader reader = {.tokens = scan(source)};

	while (reader.next < list_length(reader.tokens))
		read_list(&reader, false, false);
	*has_from = reader.has_from;
	return reader.words;
}

/* Where a token begins that has so many before it. */
int
token_location(const char *source, int place)
{
	return ((Token *) list_nth(scan(source), place))->location;
}
