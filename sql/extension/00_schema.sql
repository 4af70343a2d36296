-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION dist_join CASCADE" to load this file. \quit

GRANT USAGE ON SCHEMA dist_join TO PUBLIC;
