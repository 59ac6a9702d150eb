# A workflow to copy into .github/workflows. Put inorder's repository in place of OWNER/inorder, and
# commit the known results, which this writes:
#
#     inorder conform --cmd 'python adapter.py' --write-expect inorder-expect.json

name: Conformance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  conform:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install your runtime
        run: python -m pip install .
      - uses: OWNER/inorder@main
        with:
          cmd: python adapter.py
          expect: inorder-expect.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: inorder-reports
          path: inorder-reports
