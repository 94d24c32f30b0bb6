# shellcheck shell=bash
# What the scripts share: packages, conda-forge environments and the build. Sourced from the project's root.

BUILD_PACKAGES=(g++ cmake make pkg-config libfabric-dev libfabric-bin libfmt-dev libexpected-dev robin-map-dev
  libssl-dev libmnl-dev libcli11-dev nlohmann-json3-dev libtomlplusplus-dev libgtest-dev)
MPI_PACKAGES=(openmpi-bin libopenmpi-dev openssh-client)
LAB_PACKAGES=(iproute2 nftables iptables ethtool)
# shellcheck disable=SC2034  # for the scripts that source this
TEST_PACKAGES=("${MPI_PACKAGES[@]}" "${LAB_PACKAGES[@]}" python3-pytest python3-mpi4py hpcc lammps lammps-examples
  tshark mandoc bash-completion environment-modules)
CONDA_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spindrift

say() { printf '\n== %s\n' "$*"; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# quietly COMMAND...: shows the end of its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  tail -n 40 <<<"$output" >&2
  return 1
}

# install_packages NAME...: installs what a build needs and these, if any is missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. Going on as if it had the like of: ${BUILD_PACKAGES[*]} $*" >&2
    return
  fi
  for package in "${BUILD_PACKAGES[@]}" "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local advice="have root run: apt-get update && apt-get install ${missing[*]}"
  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing, and there is no sudo; $advice"
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq)
  # One unreachable source fails an update, though it may have nothing that we need.
  quietly "${apt[@]}" update || true
  quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" || die "cannot install packages; $advice"
}

# conda_environment NAME SPEC...: makes $CONDA_CACHE/NAME from conda-forge, once. Says why when it cannot.
conda_environment() {
  local folder=$CONDA_CACHE/$1 specs=("${@:2}") tool
  [[ $(cat "$folder/specs" 2>/dev/null) != "${specs[*]}" ]] || return 0
  if ! tool=$(type -P micromamba || type -P mamba || type -P conda); then
    echo "Cannot fetch ${specs[*]}: that needs micromamba, mamba or conda." >&2
    return 1
  fi
  say "Fetching ${specs[*]} from conda-forge into $folder"
  rm -rf "$folder"
  if ! quietly "$tool" create -y -p "$folder" --override-channels -c conda-forge "${specs[@]}"; then
    rm -rf "$folder"
    return 1
  fi
  echo "${specs[*]}" >"$folder/specs"
}

# build PRESET [TARGET...]
build() {
  say "Building $*"
  quietly cmake --preset "$1" || die "cannot configure the build"
  cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target} "${@:2}" || die "the build failed"
}

# run_tests PRESET [CTEST_OPTION...]: ends with the reason for each skipped test, which ctest keeps to its log.
run_tests() {
  local status=0 reasons
  say "Testing $1"
  ctest --test-dir "build/$1" --output-on-failure --no-tests=error --parallel "$(nproc)" "${@:2}" || status=$?
  reasons=$(awk '/^[0-9]+\/[0-9]+ Test: / { test = $3 }
                 /^SKIPPED \[/ { sub(/^[^:]*(:[0-9]+)?: /, ""); print "  " test ": " $0 }
                 /: Skipped$/ { getline; print "  " test ": " $0 }' "build/$1/Testing/Temporary/LastTest.log" | uniq)
  [[ -z $reasons ]] || printf '\nSkipped, in whole or in part:\n%s\n' "$reasons"
  return "$status"
}
