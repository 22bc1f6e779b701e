# A spare tree is a checkout of a mirror's default branch, made ahead of the leaf that will work in it.
#
# No leaf has ever been able to reach it. It is begun just after every process of the last leaf was
# killed, and the next leaf either takes it before it runs anything, or starts with a sweep, which
# deletes it. A tree that a leaf has had is never used again.

# VOLUME_KIB, in a clone. Leaves may use a small branch, of a repository whose default one would fill
# the volume. A file is counted in blocks of 4 KiB.
spare_has_room() {
  git ls-tree -r -l HEAD 2>/dev/null |
    awk -v room=$(($1 / 4)) '{ kib += int(($4 + 4095) / 4096) * 4 } END { exit (kib > room + 0) }'
}

# SPARE MIRROR FINGERPRINT, with the lock on SPARE.
spare_build() (
  stock_is_intact "$2" "$3" && [ ! -e "$2/no-spare" ] || exit
  mkdir "$1/tree" && cp -R "$2" "$1/tree/.git" && cd "$1/tree" || exit
  export HOME="$1" GIT_TERMINAL_PROMPT=0
  git_in_parallel read-tree --reset -u HEAD && commit=$(git rev-parse HEAD) || exit
  read -r boot </proc/sys/kernel/random/boot_id
  echo "$commit $boot" >"$1/finished"
)

# SPARE. Waits for the build, and prints the commit if it went well.
spare_await() (
  { flock 8; } 2>/dev/null 8<"$1" && [ -f "$1/finished" ] || exit 0
  read -r commit built_in <"$1/finished"
  read -r boot </proc/sys/kernel/random/boot_id
  # A node that lost power may have lost the content of files that had just been written.
  [ "$built_in" != "$boot" ] || echo "$commit"
)

# FROM TO, in a clone. Git leaves a file alone whose content is the same in both commits, even if
# other attributes would have it written in another way.
spare_fits() {
  [ "$1" = "$2" ] || git diff-tree -r --quiet "$1" "$2" -- .gitattributes '*/.gitattributes' 2>/dev/null
}

# SPARE FROM TO, in a clone that has no files yet. Gives it those of the commit TO.
spare_take() {
  work=$PWD
  mv "$1/tree/.git/index" .git/ && rm -rf "$1/tree/.git" && mv .git "$1/tree/" || return
  cd / && rmdir "$work" && mv "$1/tree" "$work" && cd "$work" || return
  # Git reads again each file that is as new as its index. None has changed since that was written.
  touch .git/index || return
  [ "$2" = "$3" ] || git_in_parallel read-tree --reset -u "$3" || return
  git update-ref --no-deref -m "checkout: moving to $3" HEAD "$3"
}
