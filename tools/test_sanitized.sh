#!/usr/bin/env bash
# Runs the C++ and Python tests against what build_sanitized.sh has built.
# Usage, from the repository's root: test_sanitized.sh KIND CLANG PYTHON [pytest's arguments]
# KIND is `address` or `thread`. PYTHON has the test tools.
set -euo pipefail
kind=$1 clang=$2 python=$3
shift 3
folder=$PWD/build/$kind

case $kind in
  address) runtime=asan selection=() ;;
  thread) runtime=tsan selection=(-m threaded) ;;
  *) echo "test_sanitized.sh: KIND is address or thread, not $kind" >&2 && exit 2 ;;
esac

# A failed allocation is to raise, as it does in an ordinary build, and children of a fork start threads.
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1:die_after_fork=0
TSAN_OPTIONS+=":suppressions='$PWD/tools/thread_sanitizer.supp'"
ctest --test-dir "$folder" --output-on-failure --parallel "${JOBS:-2}"

# An environment with this build as its Jiffy, and everything else from PYTHON's.
site_packages() { "$1" -c "import sysconfig; print(sysconfig.get_path('platlib'))"; }
"$python" -m venv --clear --without-pip "$folder/env"
site=$(site_packages "$folder/env/bin/python")
site_packages "$python" >"$site/tools.pth"
cp -r python/jiffy "$site"
prefix=$(dirname "$python")/..
ln -s "$prefix"/bin/{mpiexec,hydra_pmi_proxy} "$folder/env/bin"
ln -s "$prefix"/lib/{libmpi*,mpich} "$folder/env/lib"
cmake --install "$folder" --component python --prefix "$site" >/dev/null

# The interpreter is not instrumented, so the runtime is preloaded, with the C++ library whose
# `throw` it intercepts. CPython frees little at exit, so the tests count leaks themselves.
# Keeping a stack for every allocation would double the time: MALLOC_STACK=30 keeps them.
library=$("$clang" -print-file-name="libclang_rt.$runtime.so")
[ -e "$library" ] || library=$("$clang" -print-file-name="libclang_rt.$runtime-$(uname -m).so")
ASAN_OPTIONS+=:detect_leaks=0:quarantine_size_mb=64:malloc_context_size=${MALLOC_STACK:-0}
JIFFY_SANITIZED=$kind PYTHONMALLOC=malloc LD_PRELOAD="$library libstdc++.so.6" \
  "$folder/env/bin/python" -m pytest --capture=sys "${selection[@]}" "$@"
