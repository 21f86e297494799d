#!/usr/bin/env bash
# Runs test/e2e on a cluster with a kubelet, and passes its arguments on to the test program.
# The cluster is the first of these:
#
#   1. the context E2E_CONTEXT of your kubeconfig, with the image E2E_IMAGE, which you have pushed
#   2. a new kind cluster, if a Docker engine answers
#   3. a new cluster of one node on this machine (hack/cluster), which needs root on Linux
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"
image=appstate released_image=appstate-released examples="./examples/partitions ${E2E_PROGRAMS:-}"
mkdir -p .run
work=$(mktemp -d "$root/.run/e2e.XXXXXX")
kubeconfig=$work/kubeconfig
enter=(env) stop=(true) pod_network=false
trap '"${stop[@]}"; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

step() { echo "== $* (at ${SECONDS}s)" >&2; }

fail() {
  echo "hack/e2e.sh: $*" >&2
  exit 1
}

use_named_cluster() {
  image=${E2E_IMAGE:-} released=
  [[ -n $image ]] || fail "E2E_CONTEXT needs E2E_IMAGE: an image from make image EXAMPLES='$examples' that the cluster can pull"
  kubectl config view --minify --flatten --context "$E2E_CONTEXT" >"$kubeconfig"
}

use_kind() {
  local kind name=appstate-e2e-$$
  kind=$(hack/tool.sh kind)
  step "Building the image"
  docker build --build-arg "EXAMPLES=$examples" --tag "$image" .
  [[ -z $released ]] || docker build --tag "$released_image" "$released"
  step "Starting the kind cluster $name"
  stop=("$kind" delete cluster --name "$name" --kubeconfig "$kubeconfig")
  "$kind" create cluster --name "$name" --kubeconfig "$kubeconfig" --image kindest/node:v1.34.3 --wait 3m
  "$kind" load docker-image --name "$name" "$image:latest" ${released:+"$released_image:latest"}
}

use_own_cluster() {
  hack/cluster/packages.sh
  # The cluster ends when this lock is freed, so even SIGKILL leaves nothing running.
  local lock=$root/.run/cluster.lock
  exec 9>"$lock"
  flock --nonblock 9 || fail "another run is using the one-node cluster"
  step "Building the image"
  EXAMPLES=$examples hack/e2e-image.sh "$image:latest" "$work/image.tar" 9>&-
  [[ -z $released ]] || hack/e2e-image.sh "$released_image:latest" "$work/released.tar" "$released" 9>&-
  step "Starting a one-node cluster"
  hack/cluster/cluster.sh up "$lock" 9>&-
  enter=(hack/cluster/cluster.sh run) stop=(hack/cluster/cluster.sh down) pod_network=true
  hack/cluster/cluster.sh load "$work/image.tar"
  [[ -z $released ]] || hack/cluster/cluster.sh load "$work/released.tar"
  kubeconfig=$root/.run/cluster/kubeconfig
}

[[ -z ${E2E_IMAGE:-} || -n ${E2E_CONTEXT:-} ]] || fail "E2E_IMAGE needs E2E_CONTEXT: the cluster to test on"

# The one-node cluster's network has no way out, so all that the tests need is fetched here.
step "Building the tests"
assets=$(hack/assets.sh)
helm=$(hack/tool.sh helm)
helm3=$(hack/tool.sh helm3)
actionlint=$(hack/tool.sh actionlint)
# Where these cannot be installed, their test is skipped.
argocd=$(hack/peer.sh argocd) || (($? == 3))
redis=$(hack/peer.sh redis-server) || (($? == 3))
go mod download
GOWORK=off go mod download
go build -o "$work/bin/" ./cmd/kubectl-appstate
go test -c -tags e2e -o "$work/e2e.test" ./test/e2e
PATH=$work/bin:$assets:${helm%/*}:${actionlint%/*}:$PATH

# The upgrade is tested from the last release, which a source archive or a shallow clone lacks.
# Its path stays the same, so that Go's build cache serves the next run.
released=$root/.run/e2e-released
rm -rf "$released"
if git cat-file -e "$(<test/released/commit.txt)" 2>/dev/null; then
  mkdir "$released"
  git archive "$(<test/released/commit.txt)" | tar -xf - -C "$released"
else
  released=
fi

if [[ -n ${E2E_CONTEXT:-} ]]; then
  use_named_cluster
elif docker info &>/dev/null; then
  use_kind
else
  use_own_cluster
fi

step "Running the tests"
"${enter[@]}" "$work/e2e.test" -cluster "$kubeconfig" -image "$image" -helm3 "$helm3" -pod-network="$pod_network" \
  -argocd "$argocd" -redis "$redis" -released "$released" -released-image "$released_image" -test.parallel 16 -test.timeout 15m "$@" 9>&-
step "Passed"
