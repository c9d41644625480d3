#!/usr/bin/env bash
# Runs every fuzz target below the current folder, and names those that failed. It is behind `make fuzz`.
# The arguments go to go test, and must include -fuzztime.
set -uo pipefail

module=$(go list -m) && corpus=$(go env GOCACHE)/fuzz/$module && output=$(mktemp) || exit
trap 'rm -f "$output"' EXIT
trap 'exit 130' INT TERM

# go test -fuzz would count branches in every dependency, and scanning Kubernetes' counters after each input takes
# milliseconds. So this instruments only our own packages, and gives the fuzzing flags to the test binary itself.
#
# Go explores nothing while it shrinks an input that reached new code, and by default it may do that for a minute.
fuzz() {
  local package=$1 target=$2
  shift 2
  go -C "$package" test -gcflags="$module/...=-d=libfuzzer" -timeout 0 -run '^$' -fuzzminimizetime 100x "$@" \
    -args -test.fuzz "^$target\$" -test.fuzzcachedir "$corpus/$package"
}

# When the time is up, Go's fuzzer sometimes takes its own deadline for a failure, because it compares the errors of
# two contexts before the second is cancelled. A real failure has another message, or names its input.
only_time_ran_out() {
  grep -qx '    context deadline exceeded' "$output" && ! grep -q 'Failing input' "$output"
}

failed=
for found in $(grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/func //' | sort); do
  package=$(dirname "${found%:*}") target=${found#*:}
  echo "=== $target in $package"
  if fuzz "$package" "$target" "$@" 2>&1 | tee "$output"; then
    continue
  elif only_time_ran_out; then
    echo "$target passed: the deadline above is only the end of its time"
  else
    failed="$failed $target"
  fi
done

if [ -n "$failed" ]; then
  echo "Failed:$failed" >&2
  exit 1
fi
