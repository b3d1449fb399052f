#!/usr/bin/env bash
# Runs checks.py in emulated guests with Debian's kernels and no network.
#
#   scripts/package.sh x86_64 && scripts/package.sh aarch64 && tests/guest/run.sh [GUEST...]
#
# KERNEL may name another image to boot, and CHECKS some of the checks, with commas between.
# The aarch64 guests have pointer authentication, and a PMU that counts cycles and instructions.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/install.sh

# The architecture, and the release and the package of the kernel.
declare -A GUESTS=(
    [x86-5.10]='x86_64 bullseye linux-image-5.10.0-32-cloud-amd64'
    [arm-5.10]='aarch64 bullseye linux-image-5.10.0-32-arm64'
    [arm-6.1-64k]='aarch64 bookworm linux-source-6.1'
)
work=$PWD/target/guests
python='python3.11-minimal libpython3.11-minimal libpython3.11-stdlib libexpat1 zlib1g libffi8'

# make_initrd ARCHITECTURE
make_initrd() {
    local root=$work/$1/root flags=(-g -O1 -pthread) debian=amd64
    [[ $1 == x86_64 ]] || debian=arm64 flags+=(-mbranch-protection=standard)
    if [[ ! -d $root ]]; then
        # shellcheck disable=SC2086 # Each package is one word.
        unpack_debian bookworm $debian "$root" busybox libc6 libgcc-s1 $python
        rm -rf "${root:?}"/usr/{share,lib/*/gconv}
    fi
    mkdir -p "$root"/{dev,proc,sys,tmp,etc,check}
    printf 'root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n' >"$root/etc/passwd"
    cp "${VESPER_BIN:-target/packaging/cargo/$1-unknown-linux-gnu/release/vesper}" "$root/bin/vesper"
    cp tests/guest/checks.py "$root/check"
    "$1-linux-gnu-gcc" "${flags[@]}" examples/split.c -o "$root/check/split"
    "$1-linux-gnu-gcc" "${flags[@]}" -fno-omit-frame-pointer examples/split.c -o "$root/check/split-fp"
    "$1-linux-gnu-gcc" "${flags[@]}" tests/programs/annotated.c -o "$root/check/annotated"
    cat >"$root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin:/check
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
mkdir /dev/shm && chmod 1777 /tmp /dev/shm && cd /tmp
echo 2 >/proc/sys/kernel/perf_event_paranoid
# Emulated interrupts are so slow that the kernel would throttle sampling.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
python3.11 -u /check/checks.py
poweroff -f
INIT
    chmod +x "$root/init"
    (cd "$root" && find . | cpio --quiet -o -H newc) >"$work/$1/initrd"
}

# build_kernel DIRECTORY, which holds Debian's source package. It takes about five minutes.
build_kernel() {
    install_packages bc bison flex make xz-utils
    local make=(make -s -C "$1/linux" -j "$(nproc)" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
    mkdir -p "$1/linux"
    tar -C "$1/linux" --strip-components 1 -xf "$1"/usr/src/linux-source-*.tar.xz
    "${make[@]}" tinyconfig >/dev/null
    cat tests/guest/kernel.config >>"$1/linux/.config"
    "${make[@]}" olddefconfig 2>/dev/null
    "${make[@]}" Image
    install -D "$1/linux/arch/arm64/boot/Image" "$1/boot/vmlinuz-built"
    rm -r "${1:?}"/{linux,usr}
}

# boot NAME ARCHITECTURE RELEASE PACKAGE
boot() {
    local debian=amd64 console=ttyS0 machine=()
    # Without -icount, the PMU counts no instructions.
    [[ $2 == x86_64 ]] || debian=arm64 console=ttyAMA0 \
        machine=(-M virt -cpu 'max,pauth-impdef=on,sve=off' -icount 'shift=2,sleep=off')
    if [[ ! -d $work/$1/boot ]]; then
        unpack_debian "$3" $debian "$work/$1" "$4"
        [[ $4 != linux-source-* ]] || build_kernel "$work/$1"
    fi
    make_initrd "$2"
    timeout 1200 "qemu-system-$2" -accel tcg "${machine[@]}" -m 2048 -nic none -nographic -no-reboot \
        -kernel "${KERNEL:-$(echo "$work/$1"/boot/vmlinuz-*)}" -initrd "$work/$2/initrd" \
        -append "console=$console quiet panic=-1 $CHECKS" </dev/null | tee "$work/$1/console"
    grep -q '^all checks passed' "$work/$1/console"
}

install_packages qemu-system-{x86,arm} cpio gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross
# The kernel hands this to the checks.
CHECKS=checks=${CHECKS:-}
(($#)) || set -- "${!GUESTS[@]}"
status=0
for name; do
    # shellcheck disable=SC2086 # An entry is three words.
    boot "$name" ${GUESTS[$name]} || status=1
done
exit $status
