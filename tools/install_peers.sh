#!/usr/bin/env bash
# Makes build/peers, an environment with PyTorch, JAX, Numba and pyarrow, in which Jiffy is the one
# that PYTHON has installed.
# Usage, from the repository's root: install_peers.sh PYTHON
set -euo pipefail
folder=$PWD/build/peers
python=$1

# conda-forge builds PyTorch for the CPU alone. PyPI's brings gigabytes of CUDA.
install_by_micromamba() {
  command -v micromamba >/dev/null || return
  local version
  version=$("$python" -c "import sys; print('%d.%d' % sys.version_info[:2])")
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
    "python=$version" 'pytorch-cpu>=2.10' 'jax>=0.10' 'jaxlib=*=cpu*' pyarrow-core safetensors pytest \
    pytest-xdist transformers
}

install_by_pip() {
  "$python" -m venv --clear --without-pip "$folder"
  "$python" -m pip --python "$folder/bin/python" install --quiet --group interop
}

site_packages() { "$1" -c "import sysconfig; print(sysconfig.get_path('platlib'))"; }

rm -rf "$folder"
install_by_micromamba || install_by_pip

# The smaller libraries that the tests hand arrays to.
"$python" -m pip --python "$folder/bin/python" install --quiet --group clients

# Numba pins llvmlite, and that copy hides PYTHON's, so it must be one that Jiffy accepts too.
"$python" -m pip --python "$folder/bin/python" install --quiet 'numba>=0.62' 'llvmlite>=0.45' scipy

# Its dependencies are PyTorch and the `examples` extra, which PYTHON has.
"$python" -m pip --python "$folder/bin/python" install --quiet --no-deps 'stable-baselines3>=2.9'

# Unlike PYTHONPATH, this follows an editable install, and comes after the peers' own packages.
echo "import site; site.addsitedir('''$(site_packages "$python")''')" \
  >"$(site_packages "$folder/bin/python")/jiffy.pth"
