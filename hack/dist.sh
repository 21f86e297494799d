#!/usr/bin/env bash
# Writes the files of a release into DIR, and publishes nothing. CONTRIBUTING.md lists the files
# and the variables VERSION, IMAGE and RELEASE_URL.
#
#   hack/dist.sh [--quick] DIR
#
# With --quick the plugin is built for this machine only, with flags that the build cache knows.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
version=${VERSION:-v0.0.0-dev}
image=${IMAGE:-appstate}
url=${RELEASE_URL:-https://example.invalid/appstate/$version}
platforms=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64)
build=(env CGO_ENABLED=0 go build -trimpath)
if [[ ${1:-} == --quick ]]; then
  platforms=("$(go env GOOS)/$(go env GOARCH)") build=(go build)
  shift
fi
out=${1:?usage: hack/dist.sh [--quick] DIR}

# These go into YAML, sed programs and linker flags, so only plain characters pass.
check() {
  [[ $2 =~ $3 ]] && return
  printf 'hack/dist.sh: %s is %q, but should look like %s\n' "$1" "$2" "$4" >&2
  exit 2
}
check VERSION "$version" '^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$' v1.2.3
check IMAGE "$image" '^[a-z0-9][A-Za-z0-9._/:@-]*$' registry.example.com/appstate:v1.2.3
check RELEASE_URL "$url" '^https?://[A-Za-z0-9._/:~%+-]+$' https://example.com/releases/v1.2.3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
release=$work/release
mkdir "$release"

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

write_manifests() {
  local assets helm
  assets=$("$root/hack/assets.sh")
  helm=$("$root/hack/tool.sh" helm)
  "$assets/kubectl" kustomize "$root/config/default" | sed "s|image: appstate\$|image: $image|" >"$release/install.yaml"
  cp -R "$root/config/chart" "$work/chart"
  sed "s|^image: appstate\$|image: $image|" "$root/config/chart/values.yaml" >"$work/chart/values.yaml"
  "$helm" package "$work/chart" --version "${version#v}" --app-version "$version" --destination "$release" >/dev/null
}

# write_plugin OS ARCH writes an archive, and prints its entry in the krew manifest.
write_plugin() {
  local program=kubectl-appstate archive=kubectl-appstate_${version}_$1_$2.tar.gz sum
  [[ $1 != windows ]] || program+=.exe
  echo "Building the plugin for $1/$2" >&2
  (cd "$root" && GOOS=$1 GOARCH=$2 "${build[@]}" -ldflags "-s -w -X github.com/appstate-dev/appstate/internal/plugin/cli.version=$version" \
    -o "$work/$program" ./cmd/kubectl-appstate)
  COPYFILE_DISABLE=1 tar -czf "$release/$archive" -C "$work" "$program" -C "$root" LICENSE
  sum=$(sha256 "$release/$archive")
  cat <<YAML
  - selector:
      matchLabels: {os: $1, arch: $2}
    uri: ${url%/}/$archive
    sha256: "${sum%% *}"
    bin: $program
YAML
}

write_manifests
{
  cat <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: appstate
spec:
  version: $version
  homepage: https://github.com/appstate-dev/appstate
  shortDescription: Read and write shared application state
  description: |
    Gets, sets and watches the keys of an AppState, moves ConfigMaps into one,
    and shows which pods run on old values. The cluster needs the AppState CRD.
  platforms:
YAML
  for platform in "${platforms[@]}"; do write_plugin "${platform%/*}" "${platform#*/}"; done
} >"$release/appstate.yaml"
(cd "$release" && sha256 -- * >"$work/checksums.txt")

mkdir -p "$out"
mv "$release"/* "$work/checksums.txt" "$out"
