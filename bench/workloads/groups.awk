# Counts and joins the fields of a log. Run: gawk -f groups.awk LOG
{
    split($3, parts, "/")
    hits[$1][parts[2]]++
    bytes[toupper(parts[3]) "-" $2] += $4
    gsub(/[0-9]+/, "N", $3)
    shapes[$3]++
}
END {
    print length(hits), length(shapes), asorti(bytes, names)
}
