
/*
 * What the users' types, functions and other objects consist of.  The coordinator and a
 * datanode describe theirs with these same functions, and the two are then compared.
 */

-- What can be added to an object, changed or taken away: a label, a check, a mapping.
CREATE TYPE dist_join_internal.member AS (
    id bigint,          -- of a label or an attribute: what stays when it is renamed
    name text,
    definition text,
    add text,           -- the commands for that, if there are any
    change text,
    drop text
);

CREATE TYPE dist_join_internal.object AS (
    class oid,
    type text,          -- as pg_identify_object() has these two
    identity text,
    schema name,
    name name,
    kind text,          -- of a type, its typtype
    shape text,         -- what no command can change
    creation text,      -- NULL if we cannot create it
    members dist_join_internal.member[],
    settings text[]     -- that a function has on datanodes alone
);

CREATE FUNCTION dist_join_internal.own_objects()
RETURNS TABLE (class oid, object oid, schema oid, name name)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM (
        SELECT tableoid, oid, 0::oid, nspname FROM pg_namespace
        UNION ALL SELECT tableoid, oid, extnamespace, extname FROM pg_extension
        UNION ALL SELECT tableoid, oid, typnamespace, typname FROM pg_type
        UNION ALL SELECT tableoid, oid, collnamespace, collname FROM pg_collation
        UNION ALL SELECT tableoid, oid, pronamespace, proname FROM pg_proc
        UNION ALL SELECT tableoid, oid, oprnamespace, oprname FROM pg_operator WHERE oprcode::oid <> 0
        UNION ALL SELECT tableoid, oid, opcnamespace, opcname FROM pg_opclass
        UNION ALL SELECT tableoid, oid, opfnamespace, opfname FROM pg_opfamily
        UNION ALL SELECT tableoid, oid, cfgnamespace, cfgname FROM pg_ts_config
        UNION ALL SELECT tableoid, oid, dictnamespace, dictname FROM pg_ts_dict
        UNION ALL SELECT tableoid, oid, prsnamespace, prsname FROM pg_ts_parser
        UNION ALL SELECT tableoid, oid, tmplnamespace, tmplname FROM pg_ts_template
        UNION ALL SELECT tableoid, oid, 0::oid, lanname FROM pg_language
        UNION ALL SELECT tableoid, oid, 0::oid, amname FROM pg_am
        UNION ALL SELECT tableoid, oid, 0::oid, '' FROM pg_cast
        UNION ALL SELECT tableoid, oid, 0::oid, '' FROM pg_transform) o (class, object, schema, name)
    -- FirstNormalObjectId, and schema public.  The others come with initdb.
    WHERE object >= 16384 OR (class, object) = ('pg_namespace'::regclass::oid, 2200);
END;

CREATE FUNCTION dist_join_internal.identity(class regclass, object oid) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN CASE WHEN object <> 0 THEN (pg_identify_object(class, object, 0)).identity END;

-- A function's name without its arguments, or NULL.
CREATE FUNCTION dist_join_internal.function_name(function oid) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = function);

CREATE FUNCTION dist_join_internal.operator_name(operator oid) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('%s.%s', oprnamespace::regnamespace, oprname) FROM pg_operator
        WHERE oid = operator AND oprcode::oid <> 0);

CREATE FUNCTION dist_join_internal.collate_clause(chosen oid, type oid) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT ' COLLATE ' || dist_join_internal.identity('pg_collation', nullif(chosen, typcollation))
        FROM pg_type WHERE oid = type);

CREATE FUNCTION dist_join_internal.is_withheld(domain_constraint oid) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_is_withheld';

/*
 * A domain's constraints are sent once src/ddl/domain.c has validated them, and not before.
 * The labels of an enum come last first, so that each can be added before the next.
 */
CREATE FUNCTION dist_join_internal.describe_type(type oid, INOUT o dist_join_internal.object)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t CONSTANT pg_type := (SELECT p FROM pg_type p WHERE oid = type);
BEGIN
    o.kind := t.typtype;
    IF t.typtype = 'e' THEN
        o.shape := 'ENUM';
        SELECT format('CREATE TYPE %s AS ENUM (%s)', o.identity,
                      string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)),
               array_agg(ROW(oid, enumlabel, '', format('ALTER TYPE %s ADD VALUE %L%s', o.identity, enumlabel,
                                                        ' BEFORE ' || quote_literal(next)), NULL, NULL)
                         ::dist_join_internal.member ORDER BY enumsortorder DESC)
        INTO o.creation, o.members
        FROM (SELECT *, lead(enumlabel) OVER (ORDER BY enumsortorder) AS next
              FROM pg_enum WHERE enumtypid = type) labels;
    ELSIF t.typtype = 'c' THEN
        o.shape := 'composite';
        SELECT format('CREATE TYPE %s AS (%s)', o.identity,
                      string_agg(format('%I %s', attname, definition), ', ' ORDER BY attnum)),
               array_agg(ROW(attnum, attname, definition,
                             format('ALTER TYPE %s ADD ATTRIBUTE %I %s', o.identity, attname, definition),
                             format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE %s', o.identity, attname, definition),
                             format('ALTER TYPE %s DROP ATTRIBUTE %I', o.identity, attname))
                         ::dist_join_internal.member ORDER BY attnum)
        INTO o.creation, o.members
        FROM pg_attribute,
             concat(format_type(atttypid, atttypmod), dist_join_internal.collate_clause(attcollation, atttypid)) definition
        WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped;
    ELSIF t.typtype = 'd' THEN
        o.shape := concat(format_type(t.typbasetype, t.typtypmod),
                          dist_join_internal.collate_clause(t.typcollation, t.typbasetype));
        o.creation := format('CREATE DOMAIN %s AS %s', o.identity, o.shape);
        o.members := ARRAY(
            SELECT ROW(NULL, format('constraint %I', conname), definition,
                       CASE WHEN convalidated
                       THEN format('ALTER DOMAIN %s ADD CONSTRAINT %I %s NOT VALID', o.identity, conname, definition) END, NULL,
                       format('ALTER DOMAIN %s DROP CONSTRAINT %I', o.identity, conname))::dist_join_internal.member
            FROM pg_constraint, regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '') definition
            WHERE contypid = type AND contype = 'c' AND NOT dist_join_internal.is_withheld(oid)
            UNION ALL
            SELECT ROW(NULL, 'NOT NULL', '', format('ALTER DOMAIN %s SET NOT NULL', o.identity), NULL,
                       format('ALTER DOMAIN %s DROP NOT NULL', o.identity))::dist_join_internal.member
            WHERE t.typnotnull
            ORDER BY 1);
    ELSIF t.typtype = 'r' THEN
        SELECT shape, CASE WHEN rngcanonical::oid = 0 THEN format(
            'CREATE TYPE %s AS RANGE (%s, MULTIRANGE_TYPE_NAME = %s)', o.identity, shape, rngmultitypid::regtype) END
        INTO o.shape, o.creation
        FROM pg_range JOIN pg_opclass c ON c.oid = rngsubopc, concat_ws(', ',
            'SUBTYPE = ' || rngsubtype::regtype,
            format('SUBTYPE_OPCLASS = %s.%I', opcnamespace::regnamespace, opcname),
            'COLLATION = ' || dist_join_internal.identity('pg_collation', rngcollation),
            'SUBTYPE_DIFF = ' || dist_join_internal.function_name(rngsubdiff)) shape
        WHERE rngtypid = type;
    END IF;
END
$$;

CREATE FUNCTION dist_join_internal.aggregate_definition(aggregate oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CREATE OR REPLACE AGGREGATE %s(%s) (%s)', dist_join_internal.function_name(aggregate),
        coalesce(nullif(pg_get_function_arguments(aggregate), ''), '*'), concat_ws(', ',
        'SFUNC = ' || dist_join_internal.function_name(aggtransfn),
        'STYPE = ' || aggtranstype::regtype,
        'SSPACE = ' || nullif(aggtransspace, 0),
        'INITCOND = ' || quote_literal(agginitval),
        'FINALFUNC = ' || dist_join_internal.function_name(aggfinalfn),
        CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END,
        'FINALFUNC_MODIFY = ' || (words ->> aggfinalmodify::text),
        'COMBINEFUNC = ' || dist_join_internal.function_name(aggcombinefn),
        'SERIALFUNC = ' || dist_join_internal.function_name(aggserialfn),
        'DESERIALFUNC = ' || dist_join_internal.function_name(aggdeserialfn),
        'MSFUNC = ' || dist_join_internal.function_name(aggmtransfn),
        'MINVFUNC = ' || dist_join_internal.function_name(aggminvtransfn),
        'MSTYPE = ' || nullif(aggmtranstype, 0)::regtype,
        'MSSPACE = ' || nullif(aggmtransspace, 0),
        'MINITCOND = ' || quote_literal(aggminitval),
        'MFINALFUNC = ' || dist_join_internal.function_name(aggmfinalfn),
        CASE WHEN aggmfinalextra THEN 'MFINALFUNC_EXTRA' END,
        'MFINALFUNC_MODIFY = ' || (words ->> aggmfinalmodify::text),
        'SORTOP = OPERATOR(' || dist_join_internal.operator_name(aggsortop) || ')',
        'PARALLEL = ' || CASE proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' END,
        CASE aggkind WHEN 'h' THEN 'HYPOTHETICAL' END))
    FROM pg_aggregate JOIN pg_proc ON oid = aggfnoid,
         jsonb_build_object('r', 'READ_ONLY', 's', 'SHAREABLE', 'w', 'READ_WRITE') words
    WHERE oid = aggregate
$$;

-- The settings that a function gets on a datanode follow its own, and are no part of its definition.
CREATE FUNCTION dist_join_internal.describe_function(function oid, INOUT o dist_join_internal.object)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    o.creation := coalesce(dist_join_internal.aggregate_definition(function), regexp_replace(
        pg_get_functiondef(function), '\n SET "dist_join[.]forbid_tables" TO ''on''(\n SET search_path TO [^\n]*)?', ''));
    o.members := ARRAY[ROW(NULL, 'definition', o.creation, NULL, o.creation, NULL)::dist_join_internal.member];
    SELECT coalesce(proconfig[array_position(proconfig, 'dist_join.forbid_tables=on'):], '{}')
    INTO o.settings FROM pg_proc WHERE oid = function;
END
$$;

-- Its commutator and negator get linked to it as they are created.
CREATE FUNCTION dist_join_internal.describe_operator(operator oid, INOUT o dist_join_internal.object)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p CONSTANT pg_operator := (SELECT op FROM pg_operator op WHERE oid = operator);
BEGIN
    o.shape := concat_ws(', ', 'FUNCTION = ' || dist_join_internal.function_name(p.oprcode),
        'LEFTARG = ' || nullif(p.oprleft, 0)::regtype, 'RIGHTARG = ' || p.oprright::regtype);
    o.creation := format('CREATE OPERATOR %s (%s)', dist_join_internal.operator_name(operator), concat_ws(', ', o.shape,
        'COMMUTATOR = OPERATOR(' || dist_join_internal.operator_name(p.oprcom) || ')',
        'NEGATOR = OPERATOR(' || dist_join_internal.operator_name(p.oprnegate) || ')',
        CASE WHEN p.oprcanhash THEN 'HASHES' END, CASE WHEN p.oprcanmerge THEN 'MERGES' END));
    o.members := ARRAY(
        SELECT ROW(NULL, name, value, format('ALTER OPERATOR %s SET (%s = %s)', o.identity, name, value), NULL,
                   CASE WHEN value <> 'true' THEN format('ALTER OPERATOR %s SET (%s = NONE)', o.identity, name) END)
               ::dist_join_internal.member
        FROM (VALUES ('RESTRICT', dist_join_internal.function_name(p.oprrest)),
                     ('JOIN', dist_join_internal.function_name(p.oprjoin)),
                     ('HASHES', nullif(p.oprcanhash, false)::text),
                     ('MERGES', nullif(p.oprcanmerge, false)::text)) option (name, value)
        WHERE value IS NOT NULL);
END
$$;

-- With those of its classes, which are created empty.
CREATE FUNCTION dist_join_internal.family_members(family oid, identity text)
RETURNS dist_join_internal.member[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(ROW(NULL, name, definition, format('ALTER OPERATOR FAMILY %s ADD %s %s', identity, head, definition), NULL,
                         format('ALTER OPERATOR FAMILY %s DROP %s', identity, name))::dist_join_internal.member
                     ORDER BY name COLLATE "C")
    FROM (SELECT format('OPERATOR %s (%s, %s)', amopstrategy, amoplefttype::regtype, amoprighttype::regtype),
                 'OPERATOR ' || amopstrategy, concat(amopopr::regoperator,
                        (SELECT format(' FOR ORDER BY %s.%I', opfnamespace::regnamespace, opfname)
                         FROM pg_opfamily WHERE oid = amopsortfamily))
          FROM pg_amop WHERE amopfamily = family
          UNION ALL
          SELECT name, name, amproc::regprocedure::text
          FROM pg_amproc, format('FUNCTION %s (%s, %s)', amprocnum, amproclefttype::regtype, amprocrighttype::regtype) name
          WHERE amprocfamily = family) member (name, head, definition)
$$;

CREATE FUNCTION dist_join_internal.describe_search_object(object oid, INOUT o dist_join_internal.object)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alter CONSTANT text := format('ALTER %s %s', o.type, o.identity);
BEGIN
    IF o.class = 'pg_ts_config'::regclass THEN
        SELECT 'PARSER = ' || dist_join_internal.identity('pg_ts_parser', cfgparser), ARRAY(
            SELECT ROW(NULL, format('mapping for %I', alias), dictionaries,
                       format('%s ADD MAPPING FOR %I WITH %s', alter, alias, dictionaries), NULL,
                       format('%s DROP MAPPING FOR %I', alter, alias))::dist_join_internal.member
            FROM (SELECT alias, string_agg(dist_join_internal.identity('pg_ts_dict', mapdict), ', ' ORDER BY mapseqno)
                  FROM pg_ts_config_map JOIN ts_token_type(cfgparser) ON tokid = maptokentype
                  WHERE mapcfg = object GROUP BY alias) mapping (alias, dictionaries)
            ORDER BY alias COLLATE "C")
        INTO o.shape, o.members FROM pg_ts_config WHERE oid = object;
        o.creation := format('CREATE %s %s (%s)', o.type, o.identity, o.shape);
    ELSE
        SELECT shape, format('CREATE %s %s (%s%s)', o.type, o.identity, shape, ', ' || dictinitoption), ARRAY(
            SELECT ROW(NULL, 'option ' || option[1], option[2], command, command, format('%s (%s)', alter, option[1]))
                   ::dist_join_internal.member
            FROM regexp_matches(dictinitoption, $re$((?:"[^"]*")+|[^ ,]+) = (E?(?:'[^']*')+|[^,]+)$re$, 'g') option,
                 format('%s (%s = %s)', alter, option[1], option[2]) command
            ORDER BY option[1])
        INTO o.shape, o.creation, o.members
        FROM pg_ts_dict, concat('TEMPLATE = ', dist_join_internal.identity('pg_ts_template', dicttemplate)) shape
        WHERE oid = object;
    END IF;
END
$$;

-- The names of its columns differ between versions of PostgreSQL.
CREATE FUNCTION dist_join_internal.collation_options(id oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(', ',
        'PROVIDER = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
        'LOCALE = ' || quote_literal(coalesce(fields ->> 'colllocale', fields ->> 'colliculocale')),
        'LC_COLLATE = ' || quote_literal(collcollate), 'LC_CTYPE = ' || quote_literal(collctype),
        'RULES = ' || quote_literal(fields ->> 'collicurules'), 'DETERMINISTIC = ' || collisdeterministic)
    FROM pg_collation c, to_jsonb(c) fields WHERE oid = id
$$;

-- NULL if there is no such object.
CREATE FUNCTION dist_join_internal.describe_object(of_class oid, id oid) RETURNS dist_join_internal.object
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 SET timezone = UTC
SET bytea_output = hex SET quote_all_identifiers = off SET standard_conforming_strings = on AS $$
DECLARE
    o dist_join_internal.object;
BEGIN
    SELECT class, nspname, name INTO o.class, o.schema, o.name
    FROM dist_join_internal.own_objects() LEFT JOIN pg_namespace n ON n.oid = schema
    WHERE (class, object) = (of_class, id);
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    SELECT type, identity INTO o.type, o.identity FROM pg_identify_object(of_class, id, 0);

    CASE of_class::regclass::text
    WHEN 'pg_type' THEN
        o := dist_join_internal.describe_type(id, o);
    WHEN 'pg_proc' THEN
        o := dist_join_internal.describe_function(id, o);
    WHEN 'pg_operator' THEN
        o := dist_join_internal.describe_operator(id, o);
    WHEN 'pg_ts_config', 'pg_ts_dict' THEN
        o := dist_join_internal.describe_search_object(id, o);
    WHEN 'pg_namespace' THEN
        o.creation := 'CREATE SCHEMA ' || o.identity;
    WHEN 'pg_extension' THEN
        SELECT format('CREATE EXTENSION %I SCHEMA %I VERSION %L', o.name, o.schema, extversion),
               ARRAY[ROW(NULL, 'version', extversion, NULL,
                         format('ALTER EXTENSION %I UPDATE TO %L', o.name, extversion), NULL)::dist_join_internal.member]
        INTO o.creation, o.members FROM pg_extension WHERE oid = id;
    WHEN 'pg_collation' THEN
        o.shape := concat_ws(', VERSION = ', dist_join_internal.collation_options(id), pg_collation_actual_version(id));
        o.creation := format('CREATE COLLATION %s (%s)', o.identity, dist_join_internal.collation_options(id));
    WHEN 'pg_cast' THEN
        SELECT concat_ws(' ',
            CASE castmethod WHEN 'b' THEN 'WITHOUT FUNCTION' WHEN 'i' THEN 'WITH INOUT'
                            ELSE 'WITH FUNCTION ' || castfunc::regprocedure END,
            CASE castcontext WHEN 'a' THEN 'AS ASSIGNMENT' WHEN 'i' THEN 'AS IMPLICIT' END)
        INTO o.shape FROM pg_cast WHERE oid = id;
        o.creation := format('CREATE CAST %s %s', o.identity, o.shape);
    WHEN 'pg_opfamily' THEN
        o.creation := 'CREATE OPERATOR FAMILY ' || o.identity;
        o.members := dist_join_internal.family_members(id, o.identity);
    WHEN 'pg_opclass' THEN
        SELECT format('%sFOR TYPE %s USING %I FAMILY %s.%I AS STORAGE %s', CASE WHEN opcdefault THEN 'DEFAULT ' END,
                      opcintype::regtype, amname, opfnamespace::regnamespace, opfname,
                      coalesce(nullif(opckeytype, 0), opcintype)::regtype)
        INTO o.shape
        FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod JOIN pg_opfamily f ON f.oid = opcfamily WHERE c.oid = id;
        o.creation := format('CREATE OPERATOR CLASS %I.%I %s', o.schema, o.name, o.shape);
    ELSE
        NULL;
    END CASE;
    o.members := coalesce(o.members, '{}');
    RETURN o;
END
$$;
