name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  pure:
    name: Sdists and pure wheels
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run nox -s build
      # The compiled wheels of this job are tied to its own system.
      - run: rm dist/*-linux_*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: pure
          path: dist

  compiled:
    name: Compiled wheels on ${{ matrix.os }}
    needs: pure
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    env:
      CIBW_BUILD: cp310-* cp311-* cp312-* cp313-* cp314-*
      CIBW_SKIP: "*-musllinux_*" # Torch has no such wheels.
      CIBW_ARCHS: native
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: pure
          path: dist
      - name: Build each wheel from its sdist
        run: |
          python -m pip install "cibuildwheel>=4.4,<5"
          python -m cibuildwheel --output-dir wheelhouse dist/hypervox_coords-*.tar.gz
          python -m cibuildwheel --output-dir wheelhouse dist/hypervox_kernels-*.tar.gz
      - name: Test the wheels for this Python
        run: |
          python -m pip install pytest dist/*.whl wheelhouse/*-cp312-*.whl
          python -m pytest -m "not triton" packages/coords packages/kernels packages/nn
          hypervox demo
      - uses: actions/upload-artifact@v4
        with:
          name: compiled-${{ matrix.os }}
          path: wheelhouse
