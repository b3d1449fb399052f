#!/usr/bin/env bash
# Installs a built binary with its header, manual and completions. Every package is made of this.
#
#   packaging/install.sh BINARY PREFIX
set -euo pipefail
binary=$(realpath "${1:?usage: packaging/install.sh BINARY PREFIX}")
prefix=$(realpath -m "${2:?usage: packaging/install.sh BINARY PREFIX}")
cd "$(dirname "$0")/.."

# put DIRECTORY FILE...
put() { install -D -m 644 -t "$prefix/$1" "${@:2}"; }

install -D "$binary" "$prefix/bin/vesper"
put include agents/cuda/include/*
put lib/systemd/system packaging/vesper.service
put share/man/man1 man/*.1
put share/man/man5 man/*.5
install -D -m 644 packaging/completions/vesper.bash "$prefix/share/bash-completion/completions/vesper"
put share/zsh/site-functions packaging/completions/_vesper
put share/fish/vendor_completions.d packaging/completions/vesper.fish
put share/doc/vesper README.md LICENSE
put share/doc/vesper/docs docs/*.md
put share/doc/vesper/docs/recipes docs/recipes/*
put share/doc/vesper/docs/images docs/images/*
put share/doc/vesper/examples examples/*
put share/doc/vesper/packaging/jobs packaging/jobs/*
