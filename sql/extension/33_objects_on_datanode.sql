
/*
 * On a datanode: making its objects as the coordinator's are.  This goes by what is
 * there, so it does no harm if a script has made a change here already.
 */

CREATE TYPE dist_join_internal.object_change AS (
    old dist_join_internal.object,      -- as it was last sent, if it was
    new dist_join_internal.object
);

CREATE FUNCTION dist_join_internal.find_object(o dist_join_internal.object) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT object FROM dist_join_internal.own_objects()
            WHERE (class, name) = (o.class, o.name) AND dist_join_internal.identity(class, object) = o.identity);
END
$$;

CREATE FUNCTION dist_join_internal.own_twin(o dist_join_internal.object) RETURNS dist_join_internal.object
LANGUAGE sql STABLE
RETURN dist_join_internal.describe_object((o).class, dist_join_internal.find_object(o));

CREATE FUNCTION dist_join_internal.member_names(o dist_join_internal.object) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT name FROM unnest((o).members));

-- What no command can put right, or NULL.
CREATE FUNCTION dist_join_internal.object_conflict(wanted dist_join_internal.object, own dist_join_internal.object)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN ((wanted).kind, (wanted).shape) IS DISTINCT FROM ((own).kind, (own).shape)
    THEN format('It is defined with %s, not with %s.', (own).shape, (wanted).shape)
    WHEN (wanted).kind IN ('c', 'e')
         AND ARRAY(SELECT name FROM unnest((own).members) WHERE name = ANY (dist_join_internal.member_names(wanted)))
          <> ARRAY(SELECT name FROM unnest((wanted).members) WHERE name = ANY (dist_join_internal.member_names(own)))
    THEN 'Its members are in another order.' END;

CREATE FUNCTION dist_join_internal.object_drift(wanted dist_join_internal.object) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH twin (own) AS MATERIALIZED (SELECT dist_join_internal.own_twin(wanted))
    SELECT detail FROM twin, coalesce(CASE WHEN (own).class IS NULL THEN 'It is missing.' END,
                                      dist_join_internal.object_conflict(wanted, own)) detail
    WHERE detail IS NOT NULL
    UNION ALL
    SELECT detail FROM twin, LATERAL (
        SELECT CASE WHEN o.name IS NULL THEN concat_ws(' ', 'Missing:', name, nullif(w.definition, ''))
                    WHEN w.name IS NULL THEN concat_ws(' ', 'Extra:', name, nullif(o.definition, ''))
                    ELSE 'Differs: ' || name END
        FROM unnest((wanted).members) w FULL JOIN unnest((own).members) o USING (name)
        WHERE w.definition IS DISTINCT FROM o.definition AND num_nonnulls(o.name, w.add, w.change) > 0
        ORDER BY 1) member (detail)
    WHERE (own).class IS NOT NULL
$$;

CREATE FUNCTION dist_join_internal.refuse_object(o dist_join_internal.object, detail text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF detail IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s %s on a datanode is not as on the coordinator', o.type, o.identity),
            DETAIL = detail,
            HINT = 'Make it alike there, or drop it if nothing uses it. A superuser can use dist_join.run_on_datanodes().';
    END IF;
END
$$;

-- If both names are taken, a script has renamed it and made another.  That has no columns yet.
CREATE FUNCTION dist_join_internal.rename_object(old dist_join_internal.object, new dist_join_internal.object)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own CONSTANT dist_join_internal.object := dist_join_internal.own_twin(old);
BEGIN
    IF (own.schema, own.name) IS DISTINCT FROM (new.schema, new.name) AND own.class IS NOT NULL
       AND (old.identity = new.identity OR dist_join_internal.find_object(new) IS NULL OR EXISTS (
           SELECT FROM pg_depend WHERE (refclassid, refobjid) = (old.class, dist_join_internal.find_object(old))
                                   AND classid = 'pg_class'::regclass AND objsubid > 0)) THEN
        EXECUTE format('ALTER %s %s %s', CASE WHEN old.class = 'pg_proc'::regclass THEN 'ROUTINE' ELSE old.type END,
                       old.identity, CASE WHEN own.name = new.name THEN format('SET SCHEMA %I', new.schema)
                                          ELSE format('RENAME TO %I', new.name) END);
    END IF;
END
$$;

-- A label or an attribute goes by its place if it can, for a script may have swapped names.
CREATE FUNCTION dist_join_internal.rename_members(old dist_join_internal.object, new dist_join_internal.object)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own text[];
    renamed record;
BEGIN
    FOR renamed IN
        SELECT o.name AS was, n.name AS becomes, n.ordinality AS place
        FROM unnest(old.members) o JOIN unnest(new.members) WITH ORDINALITY n USING (id) WHERE o.name <> n.name
    LOOP
        own := dist_join_internal.member_names(dist_join_internal.own_twin(new));
        IF cardinality(own) = cardinality(new.members) THEN
            renamed.was := own[renamed.place];
        END IF;
        CONTINUE WHEN renamed.becomes = ANY (own) OR renamed.was <> ALL (own);
        EXECUTE format(CASE new.kind WHEN 'e' THEN 'ALTER TYPE %s RENAME VALUE %L TO %L'
                                     ELSE 'ALTER TYPE %s RENAME ATTRIBUTE %I TO %I' END,
                       new.identity, renamed.was, renamed.becomes);
    END LOOP;
END
$$;

-- Of a function that is alike otherwise.
CREATE FUNCTION dist_join_internal.align_settings(wanted dist_join_internal.object, own dist_join_internal.object)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
DECLARE
    setting text;
BEGIN
    IF own.settings <> wanted.settings AND own.creation = wanted.creation THEN
        EXECUTE wanted.creation;
        FOREACH setting IN ARRAY wanted.settings LOOP
            EXECUTE format('ALTER ROUTINE %s SET %s', wanted.identity, setting);
        END LOOP;
    END IF;
END
$$;

/*
 * Labels and attributes stand for stored values.  So of an object that has been sent
 * before, only those come and go that have done so on the coordinator.
 */
CREATE FUNCTION dist_join_internal.align_members(old dist_join_internal.object, new dist_join_internal.object)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own dist_join_internal.object;
    command text;
BEGIN
    -- One statement can drop an attribute and add another of its name, which has no values.
    FOR command IN
        SELECT n.drop FROM unnest(old.members) o JOIN unnest(new.members) n USING (name)
        WHERE new.kind = 'c' AND o.id <> n.id
          AND name = ANY (dist_join_internal.member_names(dist_join_internal.own_twin(new)))
    LOOP
        EXECUTE command;
    END LOOP;

    own := dist_join_internal.own_twin(new);
    FOR command IN
        SELECT sql
        FROM unnest(new.members) WITH ORDINALITY n FULL JOIN unnest(own.members) o USING (name), LATERAL (VALUES
            (1, CASE WHEN o.id IS NOT NULL
                     THEN n.name IS NULL AND name = ANY (dist_join_internal.member_names(old))
                     ELSE n.change IS NULL END, o.drop),
            (2, o.name IS NULL AND NOT EXISTS (SELECT FROM unnest(old.members) WHERE id = n.id), n.add),
            (2, o.name IS NOT NULL, coalesce(n.change, n.add))) step (step, applies, sql)
        WHERE n.definition IS DISTINCT FROM o.definition AND applies AND sql IS NOT NULL
        ORDER BY step, n.ordinality
    LOOP
        IF new.class <> 'pg_opfamily'::regclass THEN
            EXECUTE command;
            CONTINUE;
        END IF;

        -- A class that is about to be dropped takes its members along.
        BEGIN
            EXECUTE command;
        EXCEPTION WHEN dependent_objects_still_exist THEN
        END;
    END LOOP;

    own := dist_join_internal.own_twin(new);
    PERFORM dist_join_internal.align_settings(new, own);
    PERFORM dist_join_internal.refuse_object(new, dist_join_internal.object_conflict(new, own));
    PERFORM dist_join_internal.refuse_object(new, 'It has more attributes.')
    WHERE new.kind = 'c' AND old.class IS NULL AND cardinality(own.members) > cardinality(new.members);
END
$$;

/*
 * Without may_alter, one of the same name that has not been sent before must be alike
 * already: it may be the datanode's own.  Members come last, since they can form circles.
 */
CREATE FUNCTION dist_join_internal.apply_objects(changes dist_join_internal.object_change[], may_alter boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off
SET client_min_messages = warning AS $$
DECLARE
    old dist_join_internal.object;
    new dist_join_internal.object;
    change dist_join_internal.object_change;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        old := change.old;
        new := change.new;
        PERFORM dist_join_internal.rename_object(old, new) WHERE (old.schema, old.name) IS DISTINCT FROM (new.schema, new.name)
                                                             AND old.class IS NOT NULL;
        IF dist_join_internal.find_object(new) IS NULL THEN
            PERFORM dist_join_internal.refuse_object(new, 'It is missing, and of a kind that is not sent.')
            WHERE new.creation IS NULL;
            EXECUTE new.creation;
        ELSIF old.class IS NOT NULL THEN
            PERFORM dist_join_internal.rename_members(old, new);
        ELSIF NOT may_alter THEN
            PERFORM dist_join_internal.refuse_object(new, string_agg(detail, E'\n'))
            FROM dist_join_internal.object_drift(new) detail;
        END IF;
    END LOOP;

    FOREACH change IN ARRAY changes LOOP
        PERFORM dist_join_internal.align_members(change.old, change.new);

        -- DROP CONSTRAINT leaves an invalidation pending until a write, and no subtransaction can change catalogs.
        IF (change.new).kind = 'd' THEN
            DELETE FROM dist_join.object_catalog WHERE false;
        END IF;
    END LOOP;
END
$$;

-- All at once, so that their order does not matter.  Nothing else goes with them.
CREATE FUNCTION dist_join_internal.delete_objects(classes oid[], objects oid[]) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_delete_objects';

-- What the datanode's own objects depend on stays.  Returns why, unless it is just a schema.
CREATE FUNCTION dist_join_internal.drop_objects(objects dist_join_internal.object[], OUT detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch record;
BEGIN
    FOR batch IN
        SELECT schema_name, array_agg(class) AS classes, array_agg(id) AS ids
        FROM unnest(objects) o, dist_join_internal.find_object(o) id,
             LATERAL (SELECT CASE WHEN class = 'pg_namespace'::regclass THEN name END) s (schema_name)
        WHERE id IS NOT NULL GROUP BY schema_name ORDER BY schema_name NULLS FIRST
    LOOP
        BEGIN
            PERFORM dist_join_internal.delete_objects(batch.classes, batch.ids);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            CONTINUE WHEN batch.schema_name IS NOT NULL;
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        END;
    END LOOP;
END
$$;

-- Each has an identity and roles, among which null is PUBLIC.  A schema's grants only grow.
CREATE FUNCTION dist_join_internal.apply_object_rights(schemas jsonb, functions jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH function AS (
            SELECT p.oid, coalesce(proacl, acldefault('f', proowner)) AS acl, proowner, f -> 'roles' AS roles
            FROM jsonb_array_elements(functions) f JOIN pg_proc p ON proname = f ->> 'name'
            WHERE dist_join_internal.identity('pg_proc', p.oid) = f ->> 'identity'),
        want AS (
            SELECT function.oid, coalesce(r.oid, 0) AS grantee
            FROM function, jsonb_array_elements_text(roles) role LEFT JOIN pg_roles r ON rolname = role
            WHERE role IS NULL OR r.oid <> proowner),
        have AS (SELECT oid, grantee FROM function, aclexplode(acl) WHERE grantee <> proowner)
        SELECT format(template, oid::regprocedure, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM (SELECT *, 'REVOKE ALL ON ROUTINE %s FROM %s CASCADE' FROM (TABLE have EXCEPT TABLE want) stale
              UNION ALL
              SELECT *, 'GRANT EXECUTE ON ROUTINE %s TO %s' FROM (TABLE want EXCEPT TABLE have) missing
             ) difference (oid, grantee, template)
        UNION ALL
        SELECT format('GRANT USAGE ON SCHEMA %I TO %I', nspname, rolname)
        FROM jsonb_array_elements(schemas) s JOIN pg_namespace n ON nspname = s ->> 'name'
             JOIN pg_roles r ON s -> 'roles' ? rolname
        WHERE NOT has_schema_privilege(r.oid, n.oid, 'USAGE')
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
