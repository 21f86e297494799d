#!/usr/bin/env bash
# Writes all generated code and manifests. With --verify it works on a copy of the tree, and
# fails if the result differs.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
module=github.com/appstate-dev/appstate
generated_packages=(client/applyconfiguration client/clientset client/informers client/listers)

run() {
  local tool
  tool=$("$root/hack/tool.sh" "$1")
  "$tool" "${@:2}"
}

# Flux does not follow a symbolic link out of a chart, so the chart has copies.
copy_manifests_into_chart() {
  local files=config/chart/files
  rm -rf $files
  mkdir $files
  cp -R config/crd config/rbac config/manager/service.yaml $files
  rm $files/*/kustomization.yaml
}

generate() {
  local api=$module/apis/v1alpha1 header=(--go-header-file /dev/null)
  rm -rf "${generated_packages[@]}"
  run controller-gen object crd paths=./apis/... output:crd:dir=config/crd
  run controller-gen rbac:roleName=appstate-controller,fileName=controller_role.yaml \
    'paths=./controller;./controller/internal/projector' output:rbac:dir=config/rbac
  for part in refresh rollout; do
    run controller-gen "rbac:roleName=appstate-$part,fileName=${part}_role.yaml" \
      "paths=./controller/internal/$part" output:rbac:dir=config/rbac
  done
  # This runs code-generator's applyconfiguration-gen with the CRD's schema, which the Extract
  # functions and the fake clientset need.
  run controller-gen applyconfiguration paths=./apis/...
  # The generator writes omitempty, which would turn an empty list into an unset one.
  perl -pi -e 's/"(packed|keys),omitempty"/"$1,omitzero"/' client/applyconfiguration/apis/v1alpha1/{appstatespec,history}.go
  run client-gen "${header[@]}" --clientset-name versioned --input-base $module --input apis/v1alpha1 \
    --apply-configuration-package $module/client/applyconfiguration \
    --output-dir client/clientset --output-pkg $module/client/clientset
  run lister-gen "${header[@]}" --output-dir client/listers --output-pkg $module/client/listers $api
  run informer-gen "${header[@]}" --single-directory \
    --versioned-clientset-package $module/client/clientset/versioned --listers-package $module/client/listers \
    --output-dir client/informers --output-pkg $module/client/informers $api
  copy_manifests_into_chart
  go run ./hack/api
}

cd "$root"
if [[ ${1:-} != --verify ]]; then
  generate
  exit
fi

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
tar -cf - --exclude ./.git --exclude ./.tools --exclude ./.run --exclude ./bin --exclude ./dist . | tar -xf - -C "$copy"
(cd "$copy" && generate)
for dir in apis client config docs hack/api; do
  if ! diff -ru "$dir" "$copy/$dir"; then
    echo "Generated files are stale: run make generate" >&2
    exit 1
  fi
done
