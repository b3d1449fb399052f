#!/usr/bin/env bash
# Builds a wheel, a .deb, an .rpm and a tarball in target/packages/ARCH, for glibc 2.28 or later.
#
#   scripts/package.sh [x86_64|aarch64]
#
# Where this machine's glibc is newer, micromamba fetches conda-forge's linker for the old one.
# VESPER_LINKER may name such a C compiler instead.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh
umask 022

glibc=2.28
arch=${1:-$(uname -m)}
debian_arch=$(sed 's/x86_64/amd64/; s/aarch64/arm64/' <<<"$arch")
triple=$arch-unknown-linux-gnu
out=$PWD/target/packages/$arch
work=$PWD/target/packaging
built=$work/cargo/$triple/release

fail() {
    printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
    exit 1
}

# is_newer VERSION
is_newer() { [[ $(printf '%s\n' "$1" $glibc | sort -V | tail -n 1) != "$glibc" ]]; }

# Sets `linker`, and adds to `flags`.
find_linker() {
    linker=${VESPER_LINKER:-cc}
    [[ -z ${VESPER_LINKER:-} ]] || return 0
    [[ $arch != "$(uname -m)" ]] || is_newer "$(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2)" || return 0
    local tools=$PWD/target/glibc-$glibc-$arch platform=linux-${arch/x86_/}
    linker=$tools/bin/$arch-conda-linux-gnu-gcc
    if [[ ! -x $linker ]]; then
        command -v micromamba >/dev/null ||
            fail "linking for glibc $glibc needs micromamba" "install it, or set VESPER_LINKER"
        micromamba create -qy -p "$tools" -c conda-forge "gcc_impl_$platform" "sysroot_$platform=$glibc"
    fi
    # Unlike the built-in specs, its own would write its directory into the binary's search path.
    "$linker" -dumpspecs >"$work/specs"
    flags+=("-Clink-arg=-specs=$work/specs")
}

# A prefix with libotf2's archive and nothing else, so that no other library of this machine is found.
find_otf2() {
    [[ -z ${OTF2_PREFIX:-} ]] || return 0
    export OTF2_PREFIX=$work/otf2-$arch
    [[ ! -e $OTF2_PREFIX/lib/libotf2.a ]] || return 0
    unpack_debian bookworm "$debian_arch" "$OTF2_PREFIX" libopen-trace-format2-dev
    install -D -p -m 644 "$OTF2_PREFIX"/usr/lib/*/libopen-trace-format2.a "$OTF2_PREFIX/lib/libotf2.a"
}

build() {
    local variable
    variable=CARGO_TARGET_$(tr a-z- A-Z_ <<<"$triple")_LINKER
    flags=("--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo" "--remap-path-prefix=$PWD=.")
    find_linker
    find_otf2
    env "$variable=$linker" CARGO_ENCODED_RUSTFLAGS="$(IFS=$'\x1f' && echo "${flags[*]}")" \
        CARGO_PROFILE_RELEASE_STRIP=true \
        cargo build --release --locked --target "$triple" --target-dir "$work/cargo"
}

# check FILE: it asks for no library but glibc and libgcc, and for nothing new of them.
check() {
    local others newest
    others=$(readelf -d "$1" | grep -E 'NEEDED|RPATH|RUNPATH' |
        grep -vE '\[(lib(c|m|dl|rt|util|pthread|gcc_s)\.so|ld-linux)[^]]*\]') &&
        fail "$1 needs more than glibc and libgcc: $others" "link libotf2 from its .a file"
    newest=$(readelf -V "$1" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
    ! is_newer "$newest" || fail "$1 needs glibc $newest" "use a linker for glibc $glibc"
    echo "${1##*/} needs glibc $newest"
}

# lay_out PREFIX
lay_out() {
    packaging/install.sh "$built/vesper" "$1"
    python3 packaging/notices.py >"$1/share/doc/vesper/THIRD-PARTY"
}

make_tarball() {
    local name=vesper-$version-$arch
    lay_out "$work/root/$name"
    install -D -m 644 packaging/modulefile "$work/root/$name/share/modulefiles/vesper/$version"
    tar -C "$work/root" --owner 0 --group 0 --sort name -czf "$out/$name.tar.gz" "$name"
}

# maturin would build again, so only its metadata is used.
make_wheel() {
    local root=$work/root/wheel name=vesper_profiler-$version tools=$work/wheel-tools/bin
    python_environment packaging/requirements.txt "$work/wheel-tools"
    mkdir "$root"
    "$tools/maturin" pep517 write-dist-info --metadata-directory "$root" >/dev/null
    sed -i "s/^Tag: .*/Tag: py3-none-manylinux_${glibc/./_}_$arch/" "$root/$name.dist-info/WHEEL"
    python3 packaging/notices.py >"$root/$name.dist-info/THIRD-PARTY"
    install -D "$built/vesper" "$root/$name.data/scripts/vesper"
    install -D -m 644 -t "$root/$name.data/data/include" agents/cuda/include/*
    install -D -m 644 -t "$root/vesper_profiler" python/vesper_profiler/{*.py,py.typed}
    "$tools/wheel" pack "$root" -d "$out"
}

make_deb() {
    local root=$work/root/deb
    lay_out "$root/usr"
    gzip -9n "$root"/usr/share/man/*/*
    mv "$root"/usr/share/doc/vesper/{LICENSE,copyright}
    ln -s copyright "$root/usr/share/doc/vesper/LICENSE"
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    mkdir "$root/DEBIAN"
    sed -e "s/@VERSION@/$version/; s/@ARCH@/$debian_arch/" \
        -e "s/@SIZE@/$(du -sk "$root/usr" | cut -f 1)/" packaging/control >"$root/DEBIAN/control"
    dpkg-deb --root-owner-group -Zxz --build "$root" "$out"
}

make_rpm() {
    lay_out "$work/root/rpm"
    rpmbuild --quiet --target "$arch" -bb packaging/vesper.spec --define "_topdir $work/root/rpmbuild" \
        --define "_rpmdir $out" --define "laid_out $work/root/rpm" --define "vesper_version $version"
}

install_build_tools
rustup -q target add "$triple"
install_packages binutils python3 python3-venv rpm
version=$(cargo pkgid | sed 's/.*[#@]//')
rm -rf "$out" "$work/root"
mkdir -p "$out" "$work/root"
build
check "$built/vesper"
find "$built/build" -path "*/agent/$triple/*.so" -not -path '*/deps/*' | grep . | while read -r agent; do
    check "$agent"
done
make_tarball
make_wheel
make_deb
make_rpm
(cd "$out" && sha256sum vesper* | tee SHA256SUMS)
