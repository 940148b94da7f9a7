# shellcheck shell=bash
# Gives each tool of tools.txt a link in the lab's bin folder. A link is made last, so an interruption leaves none broken.

# tool_field TOOL COLUMN
tool_field() { awk -v tool="$1" -v column="$2" '$1 == tool { print $column }' "${root:?}/scripts/lib/tools.txt"; }

tools_of() { awk -v group="$1" '!/^#/ && index("," $2 ",", "," group ",") { print $1 }' "$root/scripts/lib/tools.txt"; }

advice_for() {
  awk -v tool="$1" '$1 == tool { oldest = $3; $1 = $2 = $3 = $4 = $5 = ""; sub(/^ +/, "")
    print tool (oldest == "any" ? "" : " " oldest " or later") ", from", $0 }' "$root/scripts/lib/tools.txt"
}

# at_least VERSION OLDEST
at_least() { printf '%s\n' "$2" "$1" | sort -C -t. -k1,1n -k2,2n -k3,3n; }

# is_right_kind TOOL PROGRAM OUTPUT: for the names that two different programs go by, and releases that Tender refuses.
is_right_kind() {
  case $1 in
    nats-server) ! [[ $3 =~ v2\.(11\.([0-9]|1[0-4])|12\.[0-5])([^0-9]|$) ]] ;;
    bridge) [[ $3 == *CNI* ]] ;;
    busybox) ! ldd "$2" &>/dev/null ;;
  esac
}

# new_enough TOOL PROGRAM. It is asked in a bare environment, since that is how the tests run it.
new_enough() {
  local arguments output oldest status=0
  [[ -x $2 ]] || return 1
  IFS=, read -ra arguments <<<"$(tool_field "$1" 4)"
  oldest=$(tool_field "$1" 3)
  output=$(env -i PATH="$PATH" HOME="${scratch:?}" CHECKPOINT_DISABLE=1 "$2" "${arguments[@]}" 2>"${scratch:?}/stderr" </dev/null) ||
    status=$?
  is_right_kind "$1" "$2" "$output$(<"$scratch/stderr")" || return 1
  if [[ $oldest == any ]]; then
    ((status < 126))
  else
    ((status == 0)) && [[ $output =~ [0-9]+(\.[0-9]+)+ ]] && at_least "${BASH_REMATCH[0]}" "$oldest"
  fi
}

link_from_path() {
  local program
  while IFS= read -r program; do
    if [[ $program == /* && ! ${program%/*} -ef ${lab:?}/bin ]] && new_enough "$1" "$program"; then
      ln -sfn "$program" "$lab/bin/$1"
      return
    fi
  done < <(type -aP "$1")
  return 1
}

# write_launcher TOOL FOLDER PLACE: a Debian program looks for its libraries and helpers under /usr unless told otherwise.
write_launcher() {
  local interpreter='' fonts=''
  if [[ $1 == ansible-* && -x $2/usr/bin/python3 ]]; then interpreter="\"\$home/usr/bin/python3\" "; fi
  # Only a machine that has no fonts gets them with the package.
  if [[ $1 == chromium && -d $2/etc/fonts ]]; then fonts="export FONTCONFIG_PATH=\"\$home/etc/fonts\" XDG_DATA_HOME=\"\$home/usr/share\""; fi
  cat >"$2/launch-$1" <<END
#!/bin/sh
home=\$(dirname "\$(readlink -f "\$0")")
triplet=$(uname -m)-linux-gnu
export LD_LIBRARY_PATH="\$home/usr/lib/\$triplet:\$home/lib/\$triplet:\$home/usr/lib/\$triplet/pulseaudio"
export GIT_EXEC_PATH="\$home/usr/lib/git-core" GIT_TEMPLATE_DIR="\$home/usr/share/git-core/templates"
export PYTHONPATH="\$home/usr/lib/python3/dist-packages"
$fonts
exec $interpreter"\$home/$3" "\$@"
END
  chmod +x "$2/launch-$1"
}

unpack() {
  local kind=$1 package=$2 staging=${scratch:?}/unpacked-$2
  mkdir -p "$staging"
  case $kind in
    conda) conda_unpack "$package" "$staging" ;;
    apt-newer) apt_unpack_newer "$package" "$staging" ;;
    apt) apt_unpack "$package" "$staging" ;;
  esac
  if [[ -e $lab/packages/$package ]]; then mv "$lab/packages/$package" "$scratch/old-$package"; fi
  mv "$staging" "$lab/packages/$package"
}

# link_from_package TOOL KIND PACKAGE
link_from_package() {
  local place
  # Debian's usr/bin/chromium is a script that names /usr, so the program behind it comes first.
  for place in {bin,sbin,usr/lib/chromium,usr/bin,usr/sbin,lib/cni}/"$1"; do
    [[ -x $lab/packages/$3/$place ]] || continue
    if [[ $2 == apt ]]; then
      write_launcher "$1" "$lab/packages/$3" "$place"
      place=launch-$1
    fi
    if new_enough "$1" "$lab/packages/$3/$place"; then
      ln -sfn "../packages/$3/$place" "$lab/bin/$1"
      return
    fi
  done
  return 1
}

# provide TOOL: adds to `lacking` if it cannot.
provide() {
  local tool=$1 kind package helper
  IFS=: read -r kind package <<<"$(tool_field "$tool" 5)"
  if new_enough "$tool" "$lab/bin/$tool"; then return; fi
  rm -f "$lab/bin/$tool"
  if link_from_path "$tool" || link_from_package "$tool" "$kind" "$package"; then return; fi

  if [[ $kind == conda ]] && conda_pin "$package" >/dev/null; then
    for helper in $(tools_of unpack); do provide "$helper"; done
  fi
  say "Fetching $tool"
  # Not `( … ) || …`, which would turn `set -e` off for all that the subshell calls.
  set +e
  (
    set -e
    unpack "$kind" "$package"
    link_from_package "$tool" "$kind" "$package" || die "the package $package has no $tool that is new enough and runs here"
  )
  set -e
  [[ -x $lab/bin/$tool ]] || lacking+=("$(advice_for "$tool")")
}
