# shellcheck shell=bash disable=SC2034
# What the scripts here share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m "${BUILD_DIR:-$root/build}")

# Debian 12 packages: to build and run the product, to test, lint and measure it, and to plot.
product_packages=(
  dpkg-dev g++ meson ninja-build pkg-config
  libabsl-dev libcli11-dev libdpdk-dev libedit-dev libibverbs-dev libisal-dev libpcap-dev
  libbpf-dev libfabric-dev libmnl-dev libncurses-dev libxdp-dev
  librdmacm-dev libspdlog-dev libssl-dev libtomlplusplus-dev nlohmann-json3-dev
  ibverbs-utils iproute2 jq perftest
)
test_packages=(
  libgmock-dev libgtest-dev
  clang-22 libclang-rt-22-dev lld-22 llvm-22
  clang-format-19 clang-tidy-22 mypy shellcheck
  dpdk-dev ethtool iperf3 iputils-ping python3-prometheus-client python3-pyverbs ucx-utils
  libfabric-bin libopenmpi-dev openmpi-bin openssl qperf rdmacm-utils time tshark
  busybox-static chromium kmod nftables python3-scapy qemu-system-x86
  man-db procps python3 zsh
)
bench_packages=(gnuplot-nox)

# Debian leaves ip and ethtool's directory out of an ordinary user's PATH.
export PATH=$PATH:/usr/sbin:/sbin

heading() { printf '\n== %s\n' "$*"; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# install_packages PACKAGE...: touches apt only if one is missing. A package that apt does not offer
# is left out with a warning, so that only the step that needs it fails.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=() offered=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  heading "Installing ${missing[*]}"
  "${apt[@]}" update || echo "apt-get update failed; trying the package lists as they are" >&2
  mapfile -t offered < <(apt-cache madison "${missing[@]}" | awk '!seen[$1]++ { print $1 }')
  for package in "${missing[@]}"; do
    [[ " ${offered[*]} " == *" $package "* ]] ||
      echo "apt offers no $package; its sources should have bookworm and bookworm-security" >&2
  done
  "${apt[@]}" install -y --no-install-recommends "${offered[@]}" ||
    die "cannot install ${offered[*]}"
}

# configure DIRECTORY [MESON OPTION...]
configure() {
  local directory=$1
  shift
  if [[ -f $directory/build.ninja ]]; then
    meson configure "$directory" "$@" >/dev/null
  else
    meson setup "$directory" "$root" "$@"
  fi
}

# compile DIRECTORY [NINJA TARGET...]: one job for each core, or JOBS.
jobs=${JOBS:-$(nproc)}
compile() { ninja -j "$jobs" -C "$@"; }

# All that `meson install` needs. A directory that is already set up keeps its options.
build_product() {
  install_packages "${product_packages[@]}"
  heading "Building"
  [[ -f $build_dir/build.ninja ]] || configure "$build_dir" -Dtests=false
  compile "$build_dir" product
}

# install_under DIRECTORY [MESON INSTALL OPTION...]: keeps meson's record of the last real
# installation, which `ninja uninstall` goes by and root may own.
install_under() {
  local record=$build_dir/meson-logs/install-log.txt status=0
  [[ ! -e $record ]] || mv -f "$record" "$record.kept"
  meson install -C "$build_dir" --no-rebuild --quiet --destdir "$@" || status=$?
  rm -f "$record"
  [[ ! -e $record.kept ]] || mv -f "$record.kept" "$record"
  return "$status"
}
