#!/bin/sh
# Builds a statically linked kube-tether for this Linux machine, or for TARGET, and prints its path.
# On amd64 it builds twice, and the second build is guided by a profile of the first. TRAIN=no builds once.
set -eu
here=$(dirname "$0")
host=$(rustc -vV | sed -n 's/^host: //p')
target=${1:-$host}
binary=${CARGO_TARGET_DIR:-target}/$target/release/kube-tether

flags=-Ctarget-feature=+crt-static
# In Cargo's encoded form, since a path may have spaces.
option() { for one; do flags="$flags$(printf '\037')-C$one"; done; }
build() (
  option "$@"
  CARGO_ENCODED_RUSTFLAGS=$flags cargo build --locked --release --target "$target" >&2
)

# Partial RELRO has rustc call the C library directly, and the linker is then told to make it full again.
option relro-level=partial link-arg=-Wl,-z,relro,-z,now
# The default inlining and unrolling would take the image past its limit. Frame pointers shrink the unwind tables.
option force-frame-pointers=yes
for setting in inline-threshold=25 inlinehint-threshold=50 inline-cold-callsite-threshold=0 inlinecold-threshold=0 \
  unswitch-threshold=0 unroll-runtime=false unroll-threshold=40; do
  option llvm-args=-$setting
done

# It must be of the same LLVM as the compiler.
find_profdata() {
  own=$(rustc --print sysroot)/lib/rustlib/$host/bin/llvm-profdata
  [ -x "$own" ] || timeout 60 rustup component add llvm-tools >/dev/null 2>&1 || true
  llvm=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
  if [ -x "$own" ]; then echo "$own"; else "$here/tool.sh" "llvm-profdata-$llvm" "llvm-tools=$llvm"; fi
}

# Leaves a profile, and the list of the functions that the server ran. It is kept until a source file changes.
train() {
  sources=$(find Cargo.toml Cargo.lock src "$here/train.sh" -type f | sort | xargs cat | cksum | cut -d' ' -f1)
  profile=$(realpath -m "${CARGO_TARGET_DIR:-target}/profile/$sources-$(rustc -V | cut -d' ' -f2)")
  [ ! -e "$profile/all.profdata" ] || return 0
  rm -rf "$(dirname "$profile")"
  build profile-generate
  "$here/train.sh" "$binary" "$profile" >&2
  "$profdata" show --covered "$profile/server.profraw" >"$profile/covered"
  sed 's/.*;//' "$profile/covered" >"$profile/order"
  "$profdata" merge -o "$profile/all.profdata" "$profile"/*.profraw
}

if [ "$target" = x86_64-unknown-linux-gnu ] && [ "$target" = "$host" ]; then
  option link-arg=-Wl,--icf=all
  # An older C library cannot start from packed relocations.
  [ "$(getconf GNU_LIBC_VERSION | cut -d. -f2)" -lt 36 ] || option link-arg=-Wl,-z,pack-relative-relocs
  if [ "${TRAIN:-yes}" != no ]; then
    profdata=$(find_profdata) || { echo "or set TRAIN=no, for a slower binary" >&2; exit 1; }
    train
    option "profile-use=$profile/all.profdata" llvm-args=-hot-callsite-threshold=400
    # What only start-up runs counts as cold.
    option llvm-args=-profile-summary-cutoff-cold=999000
    # Blocks that never ran leave their functions, and the others are laid out for the fewest jumps.
    option llvm-args=-enable-split-machine-functions llvm-args=-enable-ext-tsp-block-placement
    # With the server's code side by side, it maps fewer pages.
    option link-arg=-Wl,-z,keep-text-section-prefix,--no-warn-symbol-ordering "link-arg=-Wl,--symbol-ordering-file=$profile/order"
  fi
fi
build
[ "$(wc -c <"$binary")" -lt 19980000 ] || { echo "the image would be larger than 20 MB" >&2; exit 1; }
echo "$binary"
