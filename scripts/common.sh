# shellcheck shell=bash disable=SC2034
# What scripts/test, scripts/demo and scripts/bench share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m "${BUILD_DIR:-$root/build}")

# Debian 12 packages: to build and run the product, to test, lint and measure it, and to plot.
product_packages=(
  g++ meson ninja-build pkg-config
  libabsl-dev libcli11-dev libdpdk-dev libedit-dev libibverbs-dev libisal-dev libpcap-dev
  libbpf-dev libfabric-dev libmnl-dev libncurses-dev libxdp-dev
  librdmacm-dev libspdlog-dev libssl-dev libtomlplusplus-dev nlohmann-json3-dev
  ibverbs-utils iproute2 jq perftest
)
test_packages=(
  libgmock-dev libgtest-dev
  clang-format-19 clang-tidy-22 shellcheck
  dpdk-dev ethtool iperf3 iputils-ping python3-prometheus-client python3-pyverbs ucx-utils
  libfabric-bin libopenmpi-dev openmpi-bin openssl qperf rdmacm-utils time tshark
  busybox-static chromium kmod nftables python3-scapy qemu-system-x86
)
bench_packages=(gnuplot-nox)

# Debian leaves ip and ethtool's directory out of an ordinary user's PATH.
export PATH=$PATH:/usr/sbin:/sbin

heading() { printf '\n== %s\n' "$*"; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# install_packages PACKAGE...: touches apt only if one is missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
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
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
    die "cannot install ${missing[*]}"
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
