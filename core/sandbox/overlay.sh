# The functions that put a bundle's files where they were on the laptop: under .claude in the working
# directory, and in the home. They are loaded together with those of leaf.sh.

# DIR [SOURCE TARGET]... Each TARGET is relative to DIR, and starts with work/ or home/. A file is
# copied, since scripts find the project from their own real path. A folder is linked.
# Whatever a checkout has in the way gives way, unless it is the same. Prints "placed TARGET" for each
# thing that it made, and "displaced PATH" for each tracked file that the checkout no longer shows.
overlay_place() {
  leaf_enter "$1" overlay && cd "$1" && : >run/placed || exit
  shift
  while [ $# -gt 0 ]; do
    overlay_folder "${2%/*}" && overlay_one "$1" "$2" || exit
    shift 2
  done
  sed 's/^/placed /' run/placed
  [ ! -d work/.git ] || overlay_hide_from_git
}

# FOLDER. Makes it, and each folder above it, a real one.
overlay_folder() {
  case $1 in */*) overlay_folder "${1%/*}" || return ;; esac
  [ -L "$1" ] || [ ! -d "$1" ] || return 0
  if [ -L "$1" ] && [ "${1%%/*}" = home ]; then
    # This link leads into the bundle, and what it showed has to stay.
    shown=$(readlink "$1") && rm "$1" && mkdir "$1" || return
    [ ! -d "$shown" ] || find -H "$shown" -mindepth 1 -maxdepth 1 -exec ln -s {} "$1/" \;
  elif [ -L "$1" ] || [ -e "$1" ]; then
    # A checkout's link could lead anywhere, so it is never followed.
    rm -f "$1" && mkdir "$1" && printf '%s\n' "$1" >>run/cleared
  else
    mkdir "$1"
  fi
}

# SOURCE TARGET
overlay_one() {
  if [ -d "$1" ] && [ -d "$2" ] && [ ! -L "$2" ]; then
    ! diff -rq "$1/" "$2/" >/dev/null 2>&1 || return 0
    for child in "$1"/* "$1"/.[!.]* "$1"/..?*; do
      [ ! -e "$child" ] || overlay_one "$child" "$2/${child##*/}" || return
    done
    return 0
  fi
  if [ -L "$2" ] || [ -e "$2" ]; then
    ! overlay_is_same_file "$1" "$2" || return 0
    rm -rf "$2" || return
  fi
  if [ -d "$1" ]; then
    ln -s "$1" "$2" || return
  else
    cp "$1" "$2" && chmod u+w "$2" && printf '%s\n' "$1" "$2" >>run/copied || return
  fi
  printf '%s\n' "$2" >>run/placed
}

# SOURCE TARGET
overlay_is_same_file() {
  [ -f "$2" ] && [ ! -L "$2" ] && { [ -x "$2" ] || [ ! -x "$1" ]; } && cmp -s "$1" "$2"
}

# Keeps what was placed out of `git status` and out of the leaf's commits.
overlay_hide_from_git() {
  cd work && mkdir -p .git/info || return
  sed -n 's/[][*? ]/\\&/g; s|^work/|/|p' ../run/placed >>.git/info/exclude
  set --
  while IFS= read -r path; do
    case $path in work/*) set -- "$@" "${path#work/}" ;; esac
  done <<PATHS
$(cat ../run/placed ../run/cleared 2>/dev/null)
PATHS
  [ $# -gt 0 ] || return 0
  git --literal-pathspecs ls-files -z -- "$@" >../run/displaced || return
  [ -s ../run/displaced ] || return 0
  git update-index -z --skip-worktree --stdin <../run/displaced || return
  tr '\n\000' '?\n' <../run/displaced | sed 's/^/displaced /'
}

# DIR. Prints each file that the leaf has changed or made where a patch does not look: a copy, what
# stands in place of a link, and what is in a folder that was cleared. Puts what a changed copy was
# at first in DIR/run/given.
overlay_changed() {
  cd "$1" && mkdir -p run/given && : >>run/copied && : >>run/displaced || exit
  {
    while IFS= read -r source && IFS= read -r target; do
      overlay_is_changed "$source" "$target" || continue
      given=run/given/${target#work/}
      mkdir -p "${given%/*}" && cp -f "$source" "$given"
      printf '%s\n' "$target"
    done <run/copied
    cat run/placed run/cleared 2>/dev/null | while IFS= read -r path; do
      [ -L "$path" ] || find "$path" -type f 2>/dev/null
    done | grep -vxF -f run/copied -e ''
  } | sed -n 's|^work/||p'
}

# SOURCE TARGET. `git clean -x` removes every copy, so a removal counts only for a tracked file.
overlay_is_changed() {
  case $2 in work/*) ;; *) return 1 ;; esac
  if [ -f "$2" ]; then
    ! cmp -s "$1" "$2"
  else
    tr '\000' '\n' <run/displaced | grep -qxF -e "${2#work/}"
  fi
}

# DIR COUNT [SOURCE TARGET]..., with a tar on stdin. Lays a bundle out for Claude Code: it copies the
# first COUNT pairs, folders or files, unpacks the tar over them, and gives the rest to overlay_place.
# Among the first, a TARGET with an empty SOURCE is removed.
overlay_lay_out() {
  dir=$1 count=$2
  shift 2
  cd "$dir" && rm -rf home/.claude || exit
  while [ $((count -= 1)) -ge 0 ]; do
    if [ -f "$1" ]; then
      mkdir -p "${2%/*}" && cp -f "$1" "$2" && chmod u+w "$2"
    elif [ -n "$1" ]; then
      mkdir -p "$2" && cp -RL "$1/." "$2" && chmod -R u+w "$2"
    else
      rm -rf "$2"
    fi || exit
    shift 2
  done
  tar -xomf - || exit
  # A bundle has no times, and Claude Code would tell the model that its memory dates from 1970.
  [ ! -d config/memory ] || find config/memory -type f -exec touch {} + || exit
  [ $# -eq 0 ] || (overlay_place "$dir" "$@") || exit
  # A script that is newer than this list is no longer the one that was placed.
  touch layout/scripts && chmod -R a-w project layout
}
