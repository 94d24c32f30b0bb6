# shellcheck shell=bash disable=SC2154
# Reports for the plugin's benchmarks. Each contestant has a file in $folder, with a line in Gb/s for each run.

middle() { sort -n | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }
median() { middle <"$folder/$1"; }

# best_of NAME...
best_of() {
  local name
  for name in "$@"; do echo "$(median "$name") $name"; done | sort -n | tail -n 1 | cut -d ' ' -f 2-
}

# report REFERENCE NAME...: each ratio is taken within a run, since a machine's speed drifts.
report() {
  local name ratio
  for name in "${@:2}"; do
    ratio=$(paste "$folder/$name" "$folder/$1" | awk '{ print $1 / $2 }' | middle)
    printf '%-36s %6.2f Gb/s  %.2fx\n' "$name" "$(median "$name")" "$ratio"
  done
}
