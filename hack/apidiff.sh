#!/usr/bin/env bash
# Fails unless the changes of the Go API that would break a program of the last release are
# exactly those in hack/api/breaks.txt. The changelog has the upgrade step for each.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
module=github.com/appstate-dev/appstate
commit=$(<"$root/test/released/commit.txt")
cd "$root"
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "SKIP: the released commit $commit is not here, as in a source archive or a shallow clone" >&2
  exit
fi
apidiff=$(hack/tool.sh apidiff)

# The directory stays, so that Go's build cache serves the next run.
released=$root/.run/apidiff/$commit
if [[ ! -f $released.api ]]; then
  mkdir -p "$released"
  git archive "$commit" | tar -xf - -C "$released"
  # A pattern would pass over the directories that go.mod ignores.
  (cd "$released" && go mod edit -dropignore ./client/clientset -dropignore ./client/informers && "$apidiff" -m -w "$released.api" $module)
fi
"$apidiff" -m -incompatible "$released.api" $module 2>&1 | grep -v '^Ignoring internal' | LC_ALL=C sort | diff -u hack/api/breaks.txt -
