
-- The tables and types that an update from 1.0 finds in place.  Dumps name them.

CREATE TABLE dist_join.node_catalog (
    position integer PRIMARY KEY,
    name name NOT NULL UNIQUE,          -- of the foreign server
    node_id text NOT NULL UNIQUE,
    adopted boolean NOT NULL            -- the server is not ours to drop
);

-- A table partitioned by range or list is here with each of its partitions.
CREATE TABLE dist_join.table_catalog (
    relid regclass PRIMARY KEY,
    replicated boolean NOT NULL,
    key name NOT NULL                   -- empty if replicated
);

-- Which database may write to the datanodes.  A dump leaves it out.
CREATE TABLE dist_join.claim_catalog (
    fingerprint text NOT NULL
);

-- How to reach each datanode as its link role; kept on every node.
CREATE TABLE dist_join.link_catalog (
    node_id text PRIMARY KEY,
    conninfo text NOT NULL
);

-- On a datanode: the node_id that its coordinator knows it by.
CREATE TABLE dist_join.identity_catalog (
    node_id text PRIMARY KEY
);

-- A row for each committed transaction that a datanode may still ask about.
CREATE TABLE dist_join.decision_catalog (
    decision bigint NOT NULL
);

-- A row of check().
CREATE TYPE dist_join.finding AS (
    problem text,
    table_name regclass,
    datanode name,
    detail text,
    remedy text
);
