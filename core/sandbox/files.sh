# The functions that move files into a leaf's working directory and out of it. DIR is the leaf's own
# directory, and a PATH starts with ./ so that no program takes it for an option.

# DIR PATH... Prints each PATH at which something exists, or above which there is a link or a file.
files_taken() {
  cd "$1/work" && shift || exit
  for path; do
    above=$path
    while above=${above%/*} && [ "$above" != . ]; do
      if [ -L "$above" ] || [ -f "$above" ]; then break; fi
    done
    if [ "$above" != . ] || [ -e "$path" ] || [ -L "$path" ]; then printf '%s\n' "$path"; fi
  done
}

# DIR [PATTERN...], with a tar on stdin. Git is told to ignore the patterns.
files_unpack() {
  cd "$1/work" && shift && tar -xof - || exit
  [ $# -eq 0 ] || { mkdir -p .git/info && printf '%s\n' "$@" >>.git/info/exclude; }
}

# DIR BYTES PATH... Prints all but the folders at or below the paths, each with a NUL after it.
files_list() {
  cd "$1/work" 2>/dev/null || exit 0
  bytes=$2
  shift 2
  find "$@" -name .git -prune -o ! -type d -print0 2>/dev/null | head -c "$bytes"
}

# DIR PATH... Prints the size and the path of each that is a readable file, or a link to one.
files_sizes() {
  cd "$1/work" && shift || exit
  find -L "$@" -prune -type f -exec stat -Lc '%s %n' {} + 2>/dev/null || :
}

# DIR BYTES FLAGS PATH... Prints a tar of the paths. Exits with 3 if that has over BYTES.
files_pack() {
  cd "$1/work" || exit
  archive=$1/run/files.tar bytes=$2 flags=$3
  shift 3
  # Most leaves leave nothing, and no program has to start for them.
  for first in * .[!.]* ..?* ''; do
    if [ -e "$first" ] || [ -L "$first" ]; then break; fi
  done
  [ -n "$first" ] || exit 0
  { tar "$flags" - "$@" 2>"$archive.err" && : >"$archive.err"; } | head -c "$((bytes + 1))" >"$archive"
  [ "$(wc -c <"$archive")" -le "$bytes" ] || exit 3
  [ ! -s "$archive.err" ] || { head -c 500 "$archive.err" && exit 1; }
  cat "$archive"
}
