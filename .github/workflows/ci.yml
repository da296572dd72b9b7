name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  SYSTEM_INSTALL: 1

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, tests: .ci/run, packages: package wheel wheel-local }
          - { runner: ubuntu-24.04-arm, tests: make test, packages: package wheel-local }
          - { runner: macos-15, tests: make test, packages: package wheel-local }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo install --git`, which the package tests run, cannot read a shallow clone.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - name: Put the tools on the path
        run: |
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
      - name: Add Ubuntu's arm64 packages, for the emulated server
        if: matrix.runner == 'ubuntu-24.04'
        run: |
          echo "deb [arch=arm64] http://ports.ubuntu.com/ubuntu-ports noble main universe" |
            sudo tee /etc/apt/sources.list.d/arm64.list
          sudo sed -i '/^Types:/a Architectures: amd64' /etc/apt/sources.list.d/ubuntu.sources
      - run: ${{ matrix.tests }}
      - run: make ${{ matrix.packages }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  images:
    strategy:
      matrix:
        server: [redis, valkey]
    runs-on: ubuntu-24.04
    env:
      NAME: ${{ matrix.server }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --target "$NAME" --tag rustbloom .
      - name: A setting reaches the module
        run: |
          docker run --detach --name server rustbloom --bf.layout redisbloom
          timeout 30 sh -c "until docker exec server $NAME-cli PING; do sleep 1; done"
          docker exec server "$NAME-cli" BF.ADD seen a
          docker exec server "$NAME-cli" BF.STATS seen | grep -x redisbloom

  release:
    if: github.ref_type == 'tag'
    needs: [test, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
