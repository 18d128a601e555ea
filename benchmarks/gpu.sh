#!/usr/bin/env bash
# Everything that needs a GPU, for every bundled model: the engine's throughput and tests, then the
# server's throughput.
#
#   benchmarks/gpu.sh [DATA]
#
# Without DATA, all photos are synthetic. With it, the engine is also compared with the reference on
# DATA/MODEL/photos/, and the server is sent the 512×512 JPEGs in DATA/corrosion/photos/.
# The first two steps need only torch, NumPy, Pillow, joblib and pytest. None needs OpenVINO.
set -euo pipefail
[ $# = 0 ] || CONFABN_TEST_DATA=$(realpath "$1")
cd "$(dirname "$0")/.."
export CONFABN_TEST_DATA PYTHONPATH=$PWD/service:$PWD/training${PYTHONPATH:+:$PYTHONPATH}

status=0 # A failed step doesn't stop the later ones.
python -m benchmarks.gpu || status=$?
python -m pytest -q -m gpu tests/engines || status=$?
python -m benchmarks.gpu_serving ${1:+--photos "$CONFABN_TEST_DATA/corrosion/photos"} || status=$?
exit $status
