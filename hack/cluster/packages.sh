#!/usr/bin/env bash
# Installs the Debian packages that the one-node cluster and its images need.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $(uname) != Linux || $EUID != 0 ]]; then
  echo "The one-node cluster needs root on Linux. Or start Docker, or name a cluster: see CONTRIBUTING.md" >&2
  exit 1
fi

missing=()
for need in containerd runc buildah busybox:busybox-static curl gcc ip:iproute2 openssl \
  /usr/lib/cni/bridge:containernetworking-plugins; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "Install what Debian calls: ${missing[*]}" >&2
  exit 1
fi
echo "Installing ${missing[*]}" >&2
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-remove --no-install-recommends "${missing[@]}" libc6-dev >/dev/null
