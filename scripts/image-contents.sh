# Sourced by scripts/images and scripts/cluster, which call these in the repository's root.
IMAGES=(operator harness sandbox cli)

build_programs() { scripts/with-tools node scripts/build.ts; }

# NAME [SETTING...]. Prints a hash of the files and settings that go into an image. As a tag, it
# changes whenever the image does, so no node goes on with an older one that it has.
content_hash() {
  local inputs=("images/$1".*)
  [[ $1 == sandbox ]] || inputs+=("dist/$1")
  {
    find "${inputs[@]}" -type f | LC_ALL=C sort | git hash-object --stdin-paths
    (($# == 1)) || printf '%s\n' "${@:2}"
  } | git hash-object --stdin | cut -c 1-12
}
