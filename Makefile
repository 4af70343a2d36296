EXTENSION = dist_join
EXTVERSION = 1.1
RELEASED = 1.0

MODULE_big = dist_join
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c)))
OWN_HEADERS = $(wildcard src/*.h src/*/*.h src/*/*/*.h)

# The scripts of past releases are checked in, and never change.  This release's
# are made from parts, one topic each, joined in name order.
DATA = sql/$(EXTENSION)--$(RELEASED).sql
FRESH_SQL = sql/$(EXTENSION)--$(EXTVERSION).sql
UPDATE_SQL = sql/$(EXTENSION)--$(RELEASED)--$(EXTVERSION).sql
DATA_built = $(FRESH_SQL) $(UPDATE_SQL)
SCRIPTS = bin/dist_join_dump bin/dist_join_restore
SCRIPT_PARTS = $(sort $(wildcard sql/extension/*.sql))

PG_CPPFLAGS = -Isrc -I$(libpq_srcdir) -idirafter src/port
SHLIB_LINK_INTERNAL = $(libpq)
EXTRA_CLEAN = .built-for results regression.diffs

# The tests need a cluster of their own: see installcheck below.
NO_INSTALLCHECK = 1

PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))

# Nothing here gains from being inlined by the JIT compiler.
override with_llvm = no

# The targets that install PostgreSQL themselves must work without it.
ifdef PGXS
include $(PGXS)
else
all install:
	$(error cannot find PGXS through "$(PG_CONFIG)"; set PG_CONFIG, or run test/packages)
endif

# Binary distributions name the compiler of the machine that built them, and a
# warning that an older one lacks.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

# Before GCC 12, -O2 vectorizes no loop, and since then only those of a known length.
$(filter src/columns/% src/executor/kernels/%,$(OBJS)): override CFLAGS += $(CFLAGS_VECTORIZE)

# Keep our symbols to ourselves, as PostgreSQL 16 and later do by default.
ifeq ($(MAJORVERSION),15)
override CFLAGS += -fvisibility=hidden
override CPPFLAGS += '-DPGDLLEXPORT=__attribute__((visibility("default")))'
endif

$(FRESH_SQL): $(SCRIPT_PARTS)
	cat $^ > $@

# An update keeps the tables, and replaces in place what users' objects and
# grants can refer to.
$(UPDATE_SQL): $(filter-out %/01_tables.sql,$(SCRIPT_PARTS)) sql/update/$(EXTVERSION).sql
	sed -E 's/^CREATE (TRIGGER |(FUNCTION|VIEW) dist_join\.)/CREATE OR REPLACE \1/' $^ > $@

# Objects built for one PostgreSQL are of no use to another.
$(OBJS): $(OWN_HEADERS) .built-for
.built-for: FORCE
	@echo '$(VERSION) $(includedir_server)' | cmp -s - $@ || echo '$(VERSION) $(includedir_server)' > $@

# See docs/development.md for these targets and their variables.
export PG_CONFIG

test:
	@test/packages tap python
	@test/run $(TESTS)

installcheck:
	@USE_INSTALLED=1 test/run $(TESTS)

differential:
	@test/packages python
	@test/python test/differential/main.py $(OPTIONS)

kernels:
	@test/packages python
	@test/python test/kernels/kernels.py $(OPTIONS)

sqlsmith:
	@test/packages python sqlsmith
	@test/python test/sqlsmith.py $(OPTIONS)

crashes:
	@test/packages python
	@test/python test/crashes/crashes.py $(OPTIONS)

fuzz:
	@test/packages sanitizers
	@test/fuzz/run $(TARGETS)

test-asan:
	@test/packages sanitizers
	@test/asan $(TESTS)

leaks:
	@test/packages python
	@test/python test/leaks.py $(OPTIONS)

demo:
	@test/packages
	@test/demo

demo-psql demo-stop:
	@test/demo $(@:demo-%=%)

bench:
	@test/packages python
	@bench/run $(BENCH)

.PHONY: FORCE test installcheck differential kernels sqlsmith crashes demo demo-psql demo-stop bench

# Packages of the last commit, in dist/: see docs/install.md.
DISTNAME = $(EXTENSION)-$(EXTVERSION).0

dist:
	mkdir -p dist
	git archive --prefix=$(DISTNAME)/ --output=dist/$(DISTNAME).zip HEAD

deb: export PG_SUPPORTED_VERSIONS = $(MAJORVERSION)
deb: dist
	rm -rf dist/$(DISTNAME)
	unzip -q dist/$(DISTNAME).zip -d dist
	cd dist/$(DISTNAME) && pg_buildext updatecontrol && dpkg-buildpackage --build=binary --no-sign
	rm -rf dist/$(DISTNAME)

distcheck:
	@test/packages tap
	@test/distcheck

.PHONY: dist deb distcheck
.PHONY: fuzz test-asan leaks
