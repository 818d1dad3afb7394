# Makes the input of the jq load. Run: jq -nc --argjson count 100000 -f records.jq
[range($count) | {id: ., name: "n\(.)", tags: [("a" * (. % 7) // ""), "b\(. % 100)"], v: {x: (. * 1.5)}}]
