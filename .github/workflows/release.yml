# Builds and tests the wheels of every platform. A version tag also publishes them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/nearvote-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: &systems [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install "cibuildwheel==4.*"
      - run: cibuildwheel --output-dir dist
      - name: Save models for the other platforms
        run: |
          pip install dist/*-cp313-cp313-*.whl
          python tests/exchanged_models.py save "models/${{ matrix.os }}"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist
      - uses: actions/upload-artifact@v4
        with:
          name: models-${{ matrix.os }}
          path: models

  exchange:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        os: *systems
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - *python
      - uses: actions/download-artifact@v5
        with:
          name: dist-${{ matrix.os }}
          path: dist
      - uses: actions/download-artifact@v5
        with:
          pattern: models-*
          merge-multiple: true
          path: models
      - name: Every platform's models give the same answers here
        run: |
          pip install dist/*-cp313-cp313-*.whl
          python tests/exchanged_models.py check models

  publish:
    if: github.ref_type == 'tag'
    needs: [sdist, exchange]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # trusted publishing, which needs no stored secret
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
