#!/bin/sh
# Installs whatever is missing, then:
#   ./qemu-run.sh         boots the tour
#   ./qemu-run.sh test    runs every check and test
#   ./qemu-run.sh bench   compares gokern with Go and Tokio
#   ./qemu-run.sh ARGS    runs `gokern ARGS`
set -eu
cd "$(dirname "$0")"
# First, because a distribution's own cargo ignores rust-toolchain.toml.
PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"

say() { echo "qemu-run.sh: $*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }

# Ends the script unless the user agrees to run the command in $1.
ask() {
    if [ -t 0 ]; then
        printf 'qemu-run.sh: run "%s"? [y/N] ' "$1" >&2
        read -r answer || answer=
        case $answer in [yY]*) return ;; esac
    fi
    say "run this, then try again: $1"
    exit 125
}

install_with_apt() {
    missing=
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q ' installed$' || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    say "installing$missing"
    sudo=
    if [ "$(id -u)" -ne 0 ]; then
        sudo=sudo
        ask "sudo apt-get update && sudo apt-get install$missing"
    fi
    $sudo apt-get update -qq >&2
    # shellcheck disable=SC2086 # $missing is a list
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >&2
}

install_system_packages() {
    if has apt-get; then
        install_with_apt qemu-system-x86 ovmf gcc libc6-dev curl ca-certificates
    elif ! has qemu-system-x86_64 || ! has cc; then
        if has dnf; then command='sudo dnf install qemu-system-x86 edk2-ovmf gcc'
        elif has pacman; then command='sudo pacman -S qemu-system-x86 edk2-ovmf gcc'
        elif has zypper; then command='sudo zypper install qemu-x86 qemu-ovmf-x86_64 gcc'
        else command='brew install qemu'
        fi
        say "QEMU or a C compiler is missing; run this, then try again: $command"
        exit 125
    fi
}

install_rust() {
    if ! has rustup; then
        command="curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none"
        say "rustup is missing"
        ask "$command"
        sh -c "$command"
    fi
    release=$(sed -n 's/^channel = "\(.*\)"/\1/p' rust-toolchain.toml)
    if ! rustup run "$release" sh -c 'cargo clippy -V && cargo fmt --version' >/dev/null 2>&1; then
        say "installing Rust $release"
        rustup toolchain install "$release" --profile minimal -c clippy -c rustfmt
    fi
    rustlib="$(rustup run "$release" rustc --print sysroot)/lib/rustlib"
    [ ! -d "$rustlib/src/rust/library" ] || return 0
    say "installing rust-src, from which core and alloc are built with prologue checks"
    rustup component add rust-src --toolchain "$release"
}

step() {
    say "$*"
    "$@"
}

install_system_packages
install_rust
if [ "$*" = test ]; then
    if has apt-get; then install_with_apt bochs bochs-sdl bochsbios vgabios gdb golang-go wrk; fi
    step cargo fmt --all --check
    step cargo check --locked --workspace --exclude gokern
    step cargo kernel check --locked --package gokern
    step cargo clippy --locked --workspace --exclude gokern --all-targets -- -D warnings
    step cargo kernel clippy --locked --package gokern --all-targets -- -D warnings
    step cargo test --locked
    # The modules that have `unsafe` and run on the host, under AddressSanitizer.
    step env RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=address cargo test --locked --package gokern-structures --lib \
        --target host-tuple --target-dir target/sanitized -- channel:: collector:: list:: run_queue::
    step cargo fmt --manifest-path fuzz/Cargo.toml --check
    step cargo clippy --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings
    step cargo fmt --manifest-path bench/Cargo.toml --all --check
    step cargo clippy --manifest-path bench/Cargo.toml --all-targets -- -D warnings
    (cd bench/gokern && step cargo run -q --manifest-path ../../Cargo.toml -- cargo clippy -- -D warnings)
    step cargo test --manifest-path bench/Cargo.toml
    say "all checks passed"
elif [ "${1-}" = bench ]; then
    shift
    if has apt-get; then install_with_apt wrk; fi
    exec cargo run -q --manifest-path bench/Cargo.toml --package bench-driver -- "$@"
else
    exec cargo run -- "$@"
fi
