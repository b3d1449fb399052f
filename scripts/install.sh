# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, on Debian or Ubuntu.

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
BUILD_PACKAGES=(gcc libc6-dev pkg-config libotf2-trace-dev otf2-tools)
# What the tests build their own programs and stand-ins with.
TEST_PACKAGES=(g++ clang binutils bsdutils util-linux python3-venv xz-utils)

# missing_packages PACKAGE...
missing_packages() {
    local package
    command -v dpkg-query >/dev/null || {
        echo "not a Debian system: make sure that you have the likes of $*" >&2
        return
    }
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            echo "$package"
    done
}

# install_packages PACKAGE...
install_packages() {
    local missing as_root=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -q
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qy --no-install-recommends "${missing[@]}"
}

# What building Vesper needs. Debian's own Rust is too old.
install_build_tools() {
    install_packages "${BUILD_PACKAGES[@]}"
    if ! command -v cargo >/dev/null; then
        install_packages ca-certificates curl
        curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
    fi
}

# python_environment REQUIREMENTS DIRECTORY
python_environment() {
    cmp -s "$1" "$2/requirements.txt" && return
    /usr/bin/python3 -m venv "$2"
    "$2/bin/pip" install -q -r "$1"
    cp "$1" "$2/requirements.txt"
}

# What the quick tier of the tests needs.
install_test_tools() {
    install_build_tools
    install_packages "${TEST_PACKAGES[@]}"
    python_environment tests/requirements.txt target/test-env
}

# Ubuntu has perf in a package for each kernel.
install_perf() {
    command -v perf >/dev/null || install_packages linux-perf || echo "perf is not installed" >&2
}

# With Debian's 3.11, these cover each layout of CPython's frames that Vesper knows.
install_pythons() {
    local version
    command -v micromamba >/dev/null || return 0
    for version in 3.8 3.9 3.10 3.12 3.13 3.14t 3.15; do
        local package=python=$version
        [[ $version != *t ]] || package=python-freethreading=${version%t}
        [[ -x target/pythons/$version/bin/python3 ]] ||
            micromamba create -qy -p "$PWD/target/pythons/$version" -c conda-forge "$package"
    done
}

# unpack_debian SUITE ARCHITECTURE DIRECTORY PACKAGE...
# Unpacks packages of any Debian release and architecture, without installing them.
unpack_debian() {
    local state=$PWD/target/debian/$1-$2 file
    local mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
    local apt=(apt-get -qq -o "Dir::State=$state" -o "Dir::State::status=$state/status"
        -o "Dir::Cache=$state" -o "Dir::Etc::SourceList=$state/list" -o Dir::Etc::SourceParts=-
        -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o APT::Sandbox::User=root)
    rm -rf "$state/archives"
    mkdir -p "$state"/{lists,archives}/partial "$3"
    if [[ ! -e $state/list ]]; then
        touch "$state/status"
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$state/list"
        "${apt[@]}" update || { rm "$state/list" && return 1; }
    fi
    (cd "$state/archives" && "${apt[@]}" download "${@:4}")
    for file in "$state"/archives/*.deb; do
        dpkg-deb -x "$file" "$3"
    done
}
