# The searches behind a leaf's grep, find and ls tools. leaf_run runs this file as a script, so that
# a search has a time limit: FUNCTION LINES BYTES PATH [ARG...], where PATH has to exist.
# It prints the search's first complaints, an empty line, and then its first LINES lines.

# PATH
search_list() {
  ls -1ApL "$1" 2>/dev/null
}

# PATH FOLDER DEPTH INCLUDE EXCLUDE. Prints the files in FOLDER whose relative paths match the
# regular expression INCLUDE and not EXCLUDE. Dependencies come last, so that they fill no limit.
search_find() {
  [ -d "$2" ] && cd "$2" || return 0
  search_files "$3" "$4" "$5" | sed 's|^|0|; /node_modules\//s|^0|1|' | LC_ALL=C sort | cut -b 2-
}

# PATH FOLDER INCLUDE EXCLUDE GLOBS PATTERN [FLAG...]. GLOBS, one a line, tell ripgrep what INCLUDE
# and EXCLUDE tell grep. If PATH is a file, only that is searched.
search_grep() {
  path=$1 folder=$2 include=$3 exclude=$4 globs=$5 pattern=$6
  shift 6
  if [ -d "$path" ]; then
    [ -d "$folder" ] && cd "$folder" && path=. || return 0
  fi
  if command -v rg >/dev/null; then
    search_with_ripgrep "$@" -e "$pattern"
  else
    case " $* " in *" -F "*) ;; *) search_warn_of_syntax && set -- -E "$@" ;; esac
    search_with_grep "$@" -e "$pattern"
  fi
}

search_with_ripgrep() {
  while IFS= read -r glob; do
    [ -z "$glob" ] || set -- -g "$glob" "$@"
  done <<GLOBS
$globs
GLOBS
  ! search_is_in_bundle || set -- --follow --no-ignore "$@"
  rg --no-config -nH --no-heading --hidden "$@" -g '!.git' -- "$path"
}

search_with_grep() {
  if [ "$path" = . ]; then
    search_files 1000 "$include" "$exclude" | sed 's|^|./|' | tr '\n' '\000' | xargs -0 -r grep -anH "$@"
  else
    grep -anH "$@" "$path"
  fi | tr -d '\000'
}

# grep would take these for something else, and find nothing.
search_warn_of_syntax() {
  case $pattern in
    *'\d'* | *'\D'* | *'\p'* | *'(?'*)
      printf '%s\n' 'This image has no ripgrep. Use POSIX syntax, without \d, \p or (?.' >&2
      ;;
  esac
}

# DEPTH INCLUDE EXCLUDE
search_files() {
  follow=-H
  ! search_is_in_bundle || follow=-L
  find "$follow" . -maxdepth "$1" -name .git -prune -o \
    \( -type f -o -type l -exec test -f {} \; \) -print | cut -b 3- | grep -aE -e "$2" | grep -avE -e "$3"
}

# What is under .claude is linked there, and hidden from git.
search_is_in_bundle() {
  case $PWD/ in */.claude/*) ;; *) return 1 ;; esac
}

search=$1 lines=$2 bytes=$3
shift 3
[ -e "$1" ] || { echo "There is no $1." && exit 1; }
# A line is cut far behind what the model sees of it, so that a secret in it is whole when masked.
"$search" "$@" 2>"$0.complaints" | cut -b 1-8192 | head -n "$lines" | head -c "$bytes" >"$0.found"
# A pipe that is closed at the limit, and a link that leads nowhere, hide no result.
grep -av -e '^$' -e 'Broken pipe' -e 'signal 13' -e '(os error 2)$' "$0.complaints" |
  head -n 8 | cut -b 1-8192
echo
cat "$0.found"
