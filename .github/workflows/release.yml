# Publishes a release when a tag such as v0.1.0 is pushed. docs/reference/install.md lists what it publishes.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  archive:
    strategy:
      matrix:
        # A Linux binary needs the glibc that it was built with, or a later one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: scripts/release version "$GITHUB_REF_NAME"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release archive dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  # Each architecture is built on its own kind of machine, since Rust takes hours under emulation.
  image:
    needs: archive
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - name: Build, try and push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$image" --label "org.opencontainers.image.source=https://github.com/$GITHUB_REPOSITORY" .
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: scripts/release assemble dist "$GITHUB_REPOSITORY"
      - name: Join the two images under one tag
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/bayplan-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Create the release
        run: |
          [[ $GITHUB_REF_NAME == *-* ]] && prerelease=true || prerelease=false
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes --prerelease="$prerelease"
