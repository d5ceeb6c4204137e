jobs:
  writable:
    description: Each node's temporary folder takes a file, and gives it back
    each_node: true
    tags: [quick]
    run: |
      file=$(mktemp)
      trap 'rm -f "$file"' EXIT
      echo "$node" >"$file"
      grep -x "$node" "$file"
