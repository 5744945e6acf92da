# What the scripts here share. It moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() { echo "== $*" >&2; }

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  step "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

pip_install() { .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"; }

# Puts the Silero voice detector at that path, unless it is there.
fetch_voice_detector() (
  [[ ! -f $1 ]] || return 0
  step "Fetching the model from the silero-vad package"
  wheel=$(mktemp -d)
  trap 'rm -r "$wheel"' EXIT
  .venv/bin/python -m pip download --quiet --disable-pip-version-check --no-deps -d "$wheel" 'silero-vad>=6,<7'
  .venv/bin/python -m zipfile --extract "$wheel"/*.whl "$wheel"
  mkdir -p "$(dirname "$1")"
  mv "$wheel/silero_vad/data/silero_vad.jit" "$1"
)
