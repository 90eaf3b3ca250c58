#!/bin/sh
# sanitize.sh library|daemon|keyed|strategies TOOL [options of that program]
#
# Runs the conformance suite with the kernels under one of compute-sanitizer's tools.
set -eu
runner=$1
tool=$2
shift 2

PATH=$PATH:/usr/local/cuda/bin
if ! command -v compute-sanitizer >/dev/null; then
    echo "skipped: compute-sanitizer is not installed"
    exit 77
fi
sanitizer="compute-sanitizer --tool $tool --error-exitcode 99 --print-limit 8"

if [ "$runner" != library ]; then
    export GPUREDUCE_TEST_BACKEND=cuda GPUREDUCE_TEST_WRAPPER="$sanitizer"
    if [ "$runner" != daemon ]; then
        exec "$GPUREDUCE_BIN/conformance-$runner" "$@" --hang-ms 90000
    fi
    exec "$GPUREDUCE_BIN/conformance-daemon" --restarts 0 "$@" -- --hang-ms 90000
fi
# The sanitizer would turn a skip into an error of its own.
"$GPUREDUCE_BIN/conformance-library" --only copy --count 1 --max-elements 1 >/dev/null
# shellcheck disable=SC2086 # split into words on purpose
exec $sanitizer "$GPUREDUCE_BIN/conformance-library" --restarts 0 "$@" -- --tight
