#!/bin/sh
# Builds a statically linked kube-tether for this Linux machine, and prints its path.
set -eu
target=$(rustc -vV | sed -n 's/^host: //p')
RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target "$target" >&2
echo "${CARGO_TARGET_DIR:-target}/$target/release/kube-tether"
