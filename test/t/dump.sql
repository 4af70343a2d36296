-- What dump.pl takes through a backup, on a database in which nothing is distributed yet.
CREATE SCHEMA "odd ""schema'
é" AUTHORIZATION keeper;
CREATE TABLE "odd ""schema'
é"."odd \ table;
\echo ü" ("the 'key'
" int PRIMARY KEY, "PARTITION BY HASH (x)" text DEFAULT E'\nPARTITION BY HASH (x)');
INSERT INTO "odd ""schema'
é"."odd \ table;
\echo ü" SELECT g, E'\\.\n\té' || g FROM generate_series(1, 20) g;

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE regions (id int PRIMARY KEY, name text UNIQUE);
CREATE TABLE offices (id int PRIMARY KEY, region int REFERENCES regions);
CREATE TABLE people (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    dropped int,
    ticket serial,
    name text NOT NULL CHECK (name <> ''),
    shout text GENERATED ALWAYS AS (upper(name)) STORED,
    mood mood,
    region int REFERENCES regions,
    score float8,
    picture oid,
    UNIQUE (name, id));
ALTER TABLE people DROP dropped, ALTER name SET STATISTICS 50, OWNER TO keeper;
CREATE INDEX people_lower ON people (lower(name)) WHERE score > 0;
COMMENT ON TABLE people IS 'who''s who';
COMMENT ON INDEX people_lower IS 'for search';

INSERT INTO regions VALUES (1, 'north'), (2, 'south');
INSERT INTO offices VALUES (1, 2);
INSERT INTO people (name, mood, region, score)
SELECT 'p' || g, (enum_range(NULL::mood))[1 + g % 3], 1 + g % 2, 1 / g::float8 FROM generate_series(1, 200) g;
UPDATE people SET picture = lo_from_bytea(4711, 'portrait') WHERE id = 1;
ALTER TABLE people ADD CONSTRAINT late CHECK (id > 1) NOT VALID;

CREATE TABLE moods WITH (fillfactor = 70, toast.autovacuum_enabled = off) AS
SELECT mood, name FROM people;

CREATE TABLE visits (person bigint, day int, place text, PRIMARY KEY (person, day, place))
    PARTITION BY RANGE (day);
CREATE TABLE visits_early PARTITION OF visits FOR VALUES FROM (0) TO (5);
CREATE TABLE visits_late PARTITION OF visits DEFAULT PARTITION BY LIST (place);
CREATE TABLE visits_home PARTITION OF visits_late FOR VALUES IN ('home');
CREATE TABLE visits_away (place text NOT NULL, day int NOT NULL, person bigint NOT NULL);
ALTER TABLE visits_late ATTACH PARTITION visits_away DEFAULT;
CREATE INDEX ON visits (place);
INSERT INTO visits SELECT id, id % 10, CASE WHEN id % 3 = 0 THEN 'home' ELSE 'work' END FROM people;

ALTER TABLE visits ADD FOREIGN KEY (person) REFERENCES people ON DELETE CASCADE;
ALTER TABLE offices ADD head bigint REFERENCES people DEFERRABLE;
ALTER TABLE people ADD CONSTRAINT unchecked FOREIGN KEY (ticket) REFERENCES offices NOT VALID;

-- A restore must not fire it.
CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN NEW.score := -1; RETURN NEW; END $$;
CREATE TRIGGER mark BEFORE INSERT ON people FOR EACH ROW EXECUTE FUNCTION mark();

ALTER TABLE people ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY northern ON people USING (region = 1);
GRANT SELECT (id, name) ON people TO reader;
GRANT SELECT ON regions, visits TO reader, keeper;

CREATE VIEW names AS SELECT id, name FROM people GROUP BY id;
CREATE MATERIALIZED VIEW days AS SELECT day, count(*) FROM visits GROUP BY day;
CREATE UNIQUE INDEX ON days (day);
ALTER MATERIALIZED VIEW days OWNER TO keeper;
