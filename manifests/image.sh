#!/bin/sh
# Builds the image with whichever of docker, podman and buildah works here, and saves it as an archive.
set -eu
cd "$(dirname "$0")/.."
tag=localhost/kube-tether:dev
archive=target/kube-tether-image.tar

if docker info >/dev/null 2>&1; then builder=docker
elif podman info >/dev/null 2>&1; then builder=podman
elif command -v buildah >/dev/null; then builder=buildah
else
  echo "make image needs a running docker, or podman, or buildah" >&2
  exit 1
fi

scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
if [ "$(uname)" = Linux ] && command -v cargo >/dev/null; then
  mkdir "$scratch/context"
  binary=$(manifests/static-binary.sh)
  install -m 755 "$binary" "$scratch/context/"
  set -- --target prebuilt "$scratch/context"
else
  set -- --build-arg "TRAIN=${TRAIN:-yes}" .
fi

mkdir -p target
rm -f "$archive"
if [ $builder = buildah ]; then
  # Private vfs storage works where overlay mounts do not, as inside a container.
  in_scratch() { buildah --root "$scratch/root" --runroot "$scratch/run" --storage-driver vfs "$@"; }
  in_scratch build -f manifests/Dockerfile -t $tag "$@"
  in_scratch push -q $tag "docker-archive:$archive:$tag"
else
  $builder build -f manifests/Dockerfile -t $tag "$@"
  $builder save -o "$archive" $tag
fi
echo "wrote $archive ($tag)"
