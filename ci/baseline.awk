# Compares two files of figures from ci/bench: the baseline, then today's.

FNR == 1 { compiler[++file] = $0; next }
{ key = $1 ", " $3 ", " $4 ": " $2 }
file == 1 { baseline[key] = $5; next }
!(key in baseline) { print "not in the baseline: " key; failed++; next }
{
    change = 100 * ($5 / baseline[key] - 1)
    if (change > 2 || change < -2)
        printf "%s %s: %s, was %s (%+.1f%%)\n", (change > 0 ? "WORSE " : "better"), key, $5, baseline[key], change
    failed += (change > 2)
    compared++
    delete baseline[key]
}
END {
    for (key in baseline) { print "no longer measured: " key; failed++ }
    if (compiler[1] != compiler[2]) {
        print "Counts depend on the compiler, and this is not the baseline's."
        print "  baseline: " compiler[1] "\n  now:      " compiler[2]
    }
    printf "%s: %d counts compared, %d failed\n", target, compared, failed
    if (failed) print "If the change is meant, run: ci/bench --bless"
    exit (failed > 0)
}
