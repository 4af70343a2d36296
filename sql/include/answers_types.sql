-- The types and functions of the answers test, for every node.
CREATE TYPE tier AS ENUM ('tin', 'bronze', 'silver', 'gold', 'amber');
CREATE TYPE tagged AS (n int4, t tier);
CREATE DOMAIN small_id AS int4 CHECK (VALUE < 1000);
CREATE DOMAIN required_int AS int4 NOT NULL;
DO $$ BEGIN
  CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  CREATE COLLATION natural_order (provider = icu, locale = 'und-u-kn');
EXCEPTION WHEN feature_not_supported THEN  -- a build without ICU
  CREATE COLLATION nocase FROM "C";
  CREATE COLLATION natural_order FROM "C";
END $$;

-- Not strict: turns a null-extended key into a real one.
CREATE FUNCTION or_seven(x int4) RETURNS int4 LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN coalesce(x, 7); END $$;

-- Exists everywhere, but only the coordinator has the table it reads.
CREATE FUNCTION watch_count(x int4) RETURNS int8 LANGUAGE plpgsql STABLE
AS $$ BEGIN RETURN (SELECT count(*) FROM watch WHERE acct_id = x); END $$;

-- Starts a second distributed join while the calling one is still open.
CREATE FUNCTION region_sales(x int4) RETURNS int8 LANGUAGE plpgsql STABLE
AS $$ BEGIN
  RETURN (SELECT count(*) FROM sale s JOIN item i ON i.id = s.item_id WHERE i.region_id = x);
END $$;

-- A distributed join that fails part-way, inside a subtransaction.
CREATE FUNCTION failing_join(x int4) RETURNS text LANGUAGE plpgsql STABLE
AS $$ BEGIN
  RETURN (SELECT sum(1000 / (s.id - x + i.id - s.item_id))::text
          FROM sale s JOIN item i ON i.id = s.item_id);
EXCEPTION WHEN division_by_zero THEN
  RETURN 'caught';
END $$;

-- Looks like an equality to the estimator, but belongs to no hash family.
CREATE FUNCTION same_last_digit(a int4, b int4) RETURNS bool LANGUAGE plpgsql IMMUTABLE STRICT
AS $$ BEGIN RETURN a % 10 = b % 10; END $$;
CREATE OPERATOR =~= (LEFTARG = int4, RIGHTARG = int4, FUNCTION = same_last_digit,
                     COMMUTATOR = =~=, RESTRICT = eqsel, JOIN = eqjoinsel);

-- Has no combine function, and its initial value must be counted once.
CREATE AGGREGATE sum_from_100(int8) (SFUNC = int8pl, STYPE = int8, INITCOND = '100');
