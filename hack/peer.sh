#!/usr/bin/env bash
# Prints the path of a program that the tests run beside ours, and installs it in .tools first
# if need be. promtool is in the same directory as prometheus.
#
#   hack/peer.sh consul | tofu | consul-template | python-consul | prometheus | argocd | redis-server
#
# The exit code is 3 if this system has no way to install it.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
name=${1:?usage: hack/peer.sh NAME}

unavailable() {
  echo "hack/peer.sh: $name needs $1" >&2
  exit 3
}

# conda PACKAGE VERSION installs a program that `go install` cannot build.
conda() {
  local prefix=$root/.tools/$1-$2
  path=$prefix/bin/$name
  [[ ! -x $path ]] || return 0
  [[ $(uname -sm) == "Linux x86_64" ]] && command -v micromamba >/dev/null || unavailable "micromamba, on Linux for x86-64"
  echo "Installing $1 $2 from conda-forge" >&2
  micromamba create -y -q -p "$prefix" -c conda-forge "$1=$2" >&2
}

# debian PROGRAM PACKAGE... unpacks Debian's packages, which needs no root.
debian() {
  local package
  prefix=$root/.tools/$name path=$root/.tools/$name/$1
  shift
  [[ ! -x $path ]] || return 0
  command -v apt-get >/dev/null || unavailable "apt-get"
  echo "Unpacking $1 from Debian" >&2
  rm -rf "$prefix"
  mkdir -p "$prefix"
  # A new machine has no package lists.
  ((EUID != 0)) || flock "$root/.tools" apt-get update -qq >&2
  (cd "$prefix" && apt-get download -qq "$@" >&2)
  for package in "$prefix"/*.deb; do
    dpkg-deb --extract "$package" "$prefix"
  done
}

# python PACKAGE... writes a python3 that finds these packages of Debian's.
python() {
  command -v python3 >/dev/null || unavailable "python3"
  debian python3 "$@"
  [[ ! -x $path ]] || return 0
  cat >"$path" <<'END'
#!/bin/sh
PYTHONPATH=$(dirname "$0")/usr/lib/python3/dist-packages exec python3 "$@"
END
  chmod +x "$path"
}

case $name in
  consul) conda consul 1.7.3 ;;
  tofu) conda opentofu 1.11.5 ;;
  argocd) conda argocd-cli 3.4.3 ;;
  redis-server) conda redis-server 8.8.0 ;;
  consul-template) path=$("$root/hack/tool.sh" consul-template) ;;
  python-consul) python python3-{consul,requests,six,urllib3,idna,certifi,chardet} ;;
  prometheus) debian usr/bin/prometheus prometheus ;;
  *)
    echo "hack/peer.sh: no such peer: $name" >&2
    exit 2
    ;;
esac
echo "$path"
