# Everything is set up in .venv/ and build/. Each target redoes only what has changed.

PYTHON ?= python3
SEED ?= 0
FUZZ_SECONDS ?= 600
export JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Whether a warning stops the build, as it does in CI.
STRICT ?= OFF
# The newest Clang that is installed serves the sanitizers, the fuzzers and clang-tidy.
CLANG_SUFFIX ?= $(firstword $(foreach v,22 21 20 19 18 17 16,$(if $(shell command -v clang++-$(v)),-$(v))))

VENV := .venv
BIN := $(VENV)/bin
BUILD := build/dev
PEERS := build/peers
ARM := build/arm
export PATH := $(CURDIR)/$(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)

HEADERS := $(shell find include src python/binding -name '*.h')
SOURCES := $(shell find src python/binding -name '*.cpp')
CPP_TESTS := $(wildcard tests/*/*.cpp examples/*.cpp)
ALL_CPP := $(HEADERS) $(SOURCES) $(CPP_TESTS) $(wildcard tests/*/*.h)
# A folder's time changes when a file in it is added or removed.
FOLDERS := $(shell find src python/binding -type d)
INSTALLED := $(BUILD)/installed
BUILD_SETTINGS = -Cbuild-dir=$(BUILD) -Cbuild.targets=_core \
  -Ccmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=$(STRICT)
IN_PARALLEL = --numprocesses $(JOBS) --dist worksteal

.PHONY: build build-address build-thread demo bench test test-cpp test-python test-interop \
  test-address test-thread test-wheel test-install test-arm fuzz lint tidy format stubs clean

build: $(INSTALLED)

demo: build
	$(BIN)/python examples/dqn.py --seed $(SEED)

bench: build
	$(BIN)/jiffy bench

test: test-cpp test-python

test-cpp: build
	cmake -S . -B $(BUILD) -DJIFFY_BUILD_TESTS=ON
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)

test-python: build $(VENV)/has-test
	$(BIN)/python -m pytest $(IN_PARALLEL)

test-interop: build $(PEERS)/ready
	$(PEERS)/bin/python -m pytest tests/interop $(IN_PARALLEL)

build-address build-thread: build-%: $(VENV)/has-build
	tools/build_sanitized.sh $* clang++$(CLANG_SUFFIX) $(CURDIR)/$(BIN)/python

test-address test-thread: test-%: build build-% $(VENV)/has-test
	tools/test_sanitized.sh $* clang++$(CLANG_SUFFIX) $(CURDIR)/$(BIN)/python $(IN_PARALLEL)

# The wheel reuses the objects that are already built.
test-wheel: build
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel . $(BUILD_SETTINGS)
	$(BIN)/python tools/check_install.py build/wheel/*.whl

# Two whole builds for each of PYTHONS. The git URL gives what has been committed.
test-install: $(VENV)/has-test
	rm -rf build/sdist
	$(BIN)/python -m build --sdist --outdir build/sdist
	$(BIN)/python tools/check_install.py build/sdist/*.tar.gz git+file://$(CURDIR) \
	  $(addprefix --python=,$(PYTHONS))

# FUZZ_SECONDS for each file format.
fuzz: build build-address $(VENV)/has-test $(VENV)/has-fuzz
	$(BIN)/python tests/fuzz/run.py build/address --seconds $(FUZZ_SECONDS)

test-arm: $(VENV)/has-build
	cmake -S . -B $(ARM) --toolchain cmake/aarch64.cmake -DJIFFY_BUILD_TESTS=ON \
	  -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python
	cmake --build $(ARM)
	ctest --test-dir $(ARM) --output-on-failure

lint: build $(VENV)/has-lint
	@clang-format --dry-run --Werror $(ALL_CPP)
	$(BIN)/python tools/check_layers.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python tools/generate_stubs.py --check
	$(BIN)/mypy
	$(MAKE) --no-print-directory --keep-going -j$(JOBS) tidy

format: $(VENV)/has-lint
	@clang-format -i $(ALL_CPP)
	$(BIN)/ruff format

stubs: build $(VENV)/has-lint
	$(BIN)/python tools/generate_stubs.py

clean:
	rm -rf build $(VENV)

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

$(addprefix $(VENV)/has-,build test lint fuzz): $(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

$(PEERS)/ready: tools/install_peers.sh pyproject.toml $(VENV)/has-pip
	tools/install_peers.sh $(BIN)/python
	@touch $@

$(INSTALLED): $(VENV)/has-build CMakeLists.txt $(wildcard cmake/*) $(HEADERS) $(SOURCES) $(FOLDERS)
	@echo "Building Jiffy. The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable '.[examples,bench]' $(BUILD_SETTINGS)
	@touch $@

# clang-tidy gets flags of its own, since the build's may be GCC's.
TIDY_FLAGS = -std=c++20 -fsized-deallocation -Wall -Wextra -Iinclude -Isrc -Ipython -DJIFFY_VERSION='"0"' \
  -isystem $(shell $(BIN)/python -c "import sysconfig; print(sysconfig.get_path('include'))") \
  -isystem $(shell sed -n 's/^JIFFY_XSIMD_INCLUDE_DIR:INTERNAL=//p' $(BUILD)/CMakeCache.txt)

tidy: $(patsubst %,build/tidy/%.ok,$(SOURCES) $(CPP_TESTS))

# Parsing the standard headers would be a third of clang-tidy's time.
build/tidy/standard.pch: | $(INSTALLED)
	@mkdir -p $(@D)
	@grep -hE '^#include <[a-z_]+>' $(HEADERS) $(SOURCES) | sort -u >$(@D)/standard.h
	@clang++$(CLANG_SUFFIX) $(TIDY_FLAGS) -fpch-instantiate-templates -x c++-header $(@D)/standard.h -o $@

build/tidy/%.ok: % $(HEADERS) .clang-tidy build/tidy/standard.pch
	@echo clang-tidy $<
	@clang-tidy$(CLANG_SUFFIX) --quiet $< -- -fno-caret-diagnostics -include-pch build/tidy/standard.pch $(TIDY_FLAGS)
	@mkdir -p $(@D) && touch $@
