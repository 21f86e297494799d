#!/usr/bin/env bash
# Prints the path of a pinned development tool, and installs it in .tools first if need be.
#
#   hack/tool.sh controller-gen | client-gen | lister-gen | informer-gen | apidiff | crd-ref-docs |
#                setup-envtest | etcd | consul-template | golangci-lint | helm | helm3 | kind | actionlint
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
name=${1:?usage: hack/tool.sh NAME}

# build MODULE_DIR PACKAGE builds a tool again whenever its module's pins are newer.
build() {
  path=$root/.tools/bin/$name
  if [[ ! $path -nt $1/go.mod ]]; then
    echo "Building $name, which can take two minutes the first time" >&2
    GOWORK=off go -C "$1" build -o "$path" "$2" >&2
    touch "$path"
  fi
}

# fetch VERSION CONDA_PACKAGE GO_PACKAGE installs a release: from conda-forge where micromamba is
# on PATH, or else from source.
fetch() {
  local prefix=$root/.tools/$name-$1
  path=$prefix/bin/${3##*/}
  [[ ! -x $path ]] || return 0
  echo "Installing $name $1" >&2
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$prefix" -c conda-forge "$2=$1" >&2
  else
    GOWORK=off GOBIN=$prefix/bin go install "$3@v$1" >&2
  fi
}

case $name in
  controller-gen) build "$root/hack/tools" sigs.k8s.io/controller-tools/cmd/controller-gen ;;
  apidiff) build "$root/hack/tools" golang.org/x/exp/cmd/apidiff ;;
  crd-ref-docs) build "$root/hack/tools" github.com/elastic/crd-ref-docs ;;
  client-gen | lister-gen | informer-gen) build "$root/hack/tools/generators" "k8s.io/code-generator/cmd/$name" ;;
  setup-envtest) build "$root/hack/tools" sigs.k8s.io/controller-runtime/tools/setup-envtest ;;
  etcd) build "$root/hack/tools/etcd" go.etcd.io/etcd/server/v3 ;;
  consul-template) build "$root/hack/tools/consul-template" github.com/hashicorp/consul-template ;;
  golangci-lint) fetch 2.12.2 golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
  helm) fetch 4.2.0 kubernetes-helm helm.sh/helm/v4/cmd/helm ;;
  helm3) fetch 3.19.0 kubernetes-helm helm.sh/helm/v3/cmd/helm ;;
  kind) fetch 0.31.0 kubernetes-kind sigs.k8s.io/kind ;;
  actionlint) fetch 1.7.12 actionlint github.com/rhysd/actionlint/cmd/actionlint ;;
  *)
    echo "hack/tool.sh: no such tool: $name" >&2
    exit 2
    ;;
esac
echo "$path"
