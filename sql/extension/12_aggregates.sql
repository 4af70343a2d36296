-- The two phases of any aggregate; see src/executor/fragment/partial_agg.c.

CREATE TYPE dist_join_internal.partial_state;

CREATE FUNCTION dist_join_internal.partial_state_in(cstring) RETURNS dist_join_internal.partial_state
LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_partial_state_in';

CREATE FUNCTION dist_join_internal.partial_state_out(dist_join_internal.partial_state) RETURNS cstring
LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'byteaout';

CREATE TYPE dist_join_internal.partial_state (
    INPUT = dist_join_internal.partial_state_in, OUTPUT = dist_join_internal.partial_state_out, LIKE = bytea);

CREATE FUNCTION dist_join_internal.partial_step(internal, VARIADIC "any") RETURNS internal
LANGUAGE C IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_partial_step';

CREATE FUNCTION dist_join_internal.partial_final(internal) RETURNS dist_join_internal.partial_state
LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_partial_final';

CREATE FUNCTION dist_join_internal.partial_serialize(internal) RETURNS bytea
LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_partial_serialize';

CREATE FUNCTION dist_join_internal.partial_deserialize(bytea, internal) RETURNS internal
LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_partial_deserialize';

CREATE FUNCTION dist_join_internal.partial_combine(internal, internal) RETURNS internal
LANGUAGE C IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_partial_combine';

-- It takes an aggregate as a regprocedure, and then that one's arguments.
CREATE AGGREGATE dist_join_internal.partial_agg(VARIADIC "any") (
    SFUNC = dist_join_internal.partial_step, STYPE = internal, SSPACE = 256,
    FINALFUNC = dist_join_internal.partial_final, FINALFUNC_MODIFY = READ_WRITE,
    COMBINEFUNC = dist_join_internal.partial_combine, PARALLEL = SAFE,
    SERIALFUNC = dist_join_internal.partial_serialize, DESERIALFUNC = dist_join_internal.partial_deserialize);

CREATE FUNCTION dist_join_internal.combine_step(internal, dist_join_internal.partial_state, anyelement, VARIADIC "any")
RETURNS internal
LANGUAGE C IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_combine_step';

CREATE FUNCTION dist_join_internal.combine_final(internal, dist_join_internal.partial_state, anyelement, VARIADIC "any")
RETURNS anyelement
LANGUAGE C IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_combine_final';

-- After the state come a null of the result's type, the aggregate, and nulls for its arguments.
CREATE AGGREGATE dist_join_internal.combine_agg(dist_join_internal.partial_state, anyelement, VARIADIC "any") (
    SFUNC = dist_join_internal.combine_step, STYPE = internal, SSPACE = 256,
    FINALFUNC = dist_join_internal.combine_final, FINALFUNC_EXTRA, FINALFUNC_MODIFY = READ_WRITE,
    PARALLEL = SAFE);
