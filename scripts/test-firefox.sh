#!/usr/bin/env bash
# Runs the viewer's browser tests in Firefox. Run scripts/setup-host.sh once first.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

command -v firefox-esr >/dev/null || command -v firefox >/dev/null || install_packages firefox-esr
# Later releases of Playwright cannot drive the Firefox that Debian 12 has.
driver=$PWD/target/firefox-driver
[[ -d $driver ]] || target/viewers-env/bin/python3 -m pip install -q --target "$driver" 'playwright==1.57.*'
PYTHONPATH=$driver VESPER_TEST_BROWSER=firefox exec scripts/test.sh viewing::page::
