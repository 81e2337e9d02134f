#!/usr/bin/env bash
# Builds the library, the extension and the C++ tests with sanitizers, in build/KIND.
# Usage, from the repository's root: build_sanitized.sh KIND CLANG PYTHON
# KIND is `address`, which includes undefined behaviour and the fuzz targets, or `thread`.
set -euo pipefail
kind=$1 clang=$2 python=$3

case $kind in
  address)
    sanitizers=address,undefined
    # The sets share their source, so the baseline and the widest that this processor has stand for all.
    wide_sets=$(grep -osE 'avx2|avx512' /proc/cpuinfo | sort -u | tail -1 || true)
    ;;
  thread) sanitizers=thread wide_sets= ;;
  *) echo "build_sanitized.sh: KIND is address or thread, not $kind" >&2 && exit 2 ;;
esac

cmake -S . -B "build/$kind" -G Ninja -DCMAKE_CXX_COMPILER="$clang" -DPython_EXECUTABLE="$python" \
  -DJIFFY_SANITIZE=$sanitizers -DJIFFY_WIDE_SETS="$wide_sets" -DJIFFY_BUILD_PYTHON=ON \
  -DJIFFY_BUILD_TESTS=ON -DCMAKE_COMPILE_WARNING_AS_ERROR=ON --log-level=WARNING
cmake --build "build/$kind" -- --quiet
