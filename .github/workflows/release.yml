# Tests every change. On a tag such as v1.2.3 it also builds, signs and publishes the release.
name: release
on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
    - uses: mamba-org/setup-micromamba@v2
    - name: Run every tier, as root for the node tier
      run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  macos:
    if: github.ref_type == 'tag'
    runs-on: macos-26
    strategy:
      matrix:
        include:
        - {arch: arm64, target: aarch64-apple-darwin}
        - {arch: amd64, target: x86_64-apple-darwin}
    env:
      ARCH: ${{ matrix.arch }}
      TARGET: ${{ matrix.target }}
    steps:
    - uses: actions/checkout@v4
    - run: |
        rustup target add "$TARGET"
        cargo build --locked --release --target "$TARGET"
        tar -czf "kube-tether-${GITHUB_REF_NAME#v}-darwin-$ARCH.tar.gz" LICENSE README.md -C "target/$TARGET/release" kube-tether
    - uses: actions/upload-artifact@v4
      with:
        name: darwin-${{ matrix.arch }}
        path: "*.tar.gz"

  publish:
    if: github.ref_type == 'tag'
    needs: [test, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
      # A repository variable. Without it, the image is published only as an archive.
      IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
    - uses: actions/checkout@v4
    - uses: mamba-org/setup-micromamba@v2
    - uses: sigstore/cosign-installer@v3
    - name: Build
      run: |
        grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
        make dist
    - uses: actions/download-artifact@v4
      with: {pattern: darwin-*, path: target/dist, merge-multiple: true}
    - name: Push and sign the image
      if: env.IMAGE_REPOSITORY != ''
      env:
        REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
        REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      run: |
        version=${GITHUB_REF_NAME#v}
        echo "$REGISTRY_TOKEN" | docker login "${IMAGE_REPOSITORY%%/*}" -u "$REGISTRY_USER" --password-stdin
        skopeo copy --all --digestfile digest "oci-archive:target/dist/kube-tether-$version-oci.tar" "docker://$IMAGE_REPOSITORY:$version"
        cosign sign --yes "$IMAGE_REPOSITORY@$(cat digest)"
    - name: Sign and publish the files
      run: |
        manifests/seal.sh target/dist "${GITHUB_REF_NAME#v}"
        cosign sign-blob --yes --bundle target/dist/SHA256SUMS.bundle target/dist/SHA256SUMS
        gh release create "$GITHUB_REF_NAME" target/dist/* --verify-tag --notes-file docs/changelog.md
