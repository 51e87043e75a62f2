name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  # A host and a path, under which the image is `decant` and the chart is `charts/decant`.
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: There is a registry, and the chart has the tag's version
        run: |
          : "${REGISTRY:?set the variable REGISTRY}"
          grep -Fx "version: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      # It fetches the control plane from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/check

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm}
          - {platform: darwin-amd64, runner: macos-15-intel}
          - {platform: darwin-arm64, runner: macos-15}
          - {platform: windows-amd64, runner: windows-2025}
          - {platform: windows-arm64, runner: windows-11-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 && rustup default 1.95
      # Against musl, so that the programs ask for no glibc at all.
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          rustup target add "$(uname -m)-unknown-linux-musl"
          echo "TARGET_FLAG=--target=$(uname -m)-unknown-linux-musl" >> "$GITHUB_ENV"
      - run: cargo install --locked --path crates/cli --root built --target-dir target ${TARGET_FLAG:+"$TARGET_FLAG"}
      - name: The program runs, and has the tag's version
        run: test "$(built/bin/decant --version)" = "decant ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: built/bin
      - if: runner.os == 'Linux'
        run: cargo xtask image
      - if: runner.os == 'Linux'
        uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.platform }}
          path: target/dist/decant-image.tar

  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          # cargo install cannot clone a shallow checkout.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 && rustup default 1.95
      # It fetches the control plane from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - uses: actions/download-artifact@v4
        with:
          path: target/built
      - name: Pack the archives, and try one
        run: |
          downloads="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          cargo xtask dist --from target/built --base-url "$downloads" --verify
      - name: Pack the chart
        run: |
          sed -i -e '/# No image is published/d' -e "s|^  repository: decant$|  repository: $REGISTRY/decant|" deploy/chart/values.yaml
          helm package deploy/chart --destination target/dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes target/dist/*
      - name: Push the image and the chart
        env:
          USER: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv PASSWORD | docker login "${REGISTRY%%/*}" --username "$USER" --password-stdin
          image="$REGISTRY/decant:${GITHUB_REF_NAME#v}"
          for arch in amd64 arm64; do
            skopeo copy "oci-archive:target/built/image-linux-$arch/decant-image.tar" "docker://$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          helm push target/dist/decant-*.tgz "oci://$REGISTRY/charts"
