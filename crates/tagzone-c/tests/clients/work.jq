# Builds, prints, parses and regroups many small values.
[range(8000) | {id: ., kind: (. * 7919 % 13), name: "item \(. * 31 % 997)"}]
| tojson | fromjson | group_by(.kind)
| map({kind: .[0].kind, names: (map(.name) | unique | join(",") | length), last: (.[-1].name | sub("item"; "no."))})
