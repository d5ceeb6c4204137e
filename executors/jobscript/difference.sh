# shellcheck shell=bash
# Finds the first difference between two texts, in POSIX awk.

# rj_first_difference OLD NEW [RTOL ATOL]
# Prints `differs WHERE` and the two lines, or else `same`. With a tolerance, a NaN in NEW gives `unfit WHERE`.
#
# With a tolerance, a line is cut into words, numbers and single signs. Blanks only separate these, since a minus
# sign or one more digit shifts the columns. Numbers are subtracted digit by digit, as a double holds only 15 of them.
rj_first_difference() {
    OLD=$1 RTOL=${3-} ATOL=${4-} LC_ALL=C awk '
    BEGIN {
        tolerant = ENVIRON["RTOL"] != ""
        read_number(ENVIRON["RTOL"], rtol)
        read_number(ENVIRON["ATOL"], atol)
    }

    tolerant && /[Nn][Aa][Nn]/ && match(tolower($0), /(^|[^a-z_])[qs]?nanq?([^a-z_]|$)/) {
        print "unfit has a NaN in line " NR
        show("this run", $0, RSTART)
        found = 1
        exit
    }

    difference == "" {
        if ((getline old < ENVIRON["OLD"]) <= 0) {
            note("is longer than the baseline, which has " count(NR - 1), "", 0, $0, 1)
        } else if (old "" != $0 "") {
            if (tolerant) compare_parts(old, $0)
            else note("differs in line " NR unseen(old, $0), old, column = first_unequal(old, $0), $0, column)
        }
        if (difference != "" && !tolerant) exit
    }

    END {
        if (found) exit
        if (difference == "" && (status = (getline old < ENVIRON["OLD"])))
            note(status < 0 ? "has a baseline that cannot be read" : "is shorter than the baseline: it has " count(NR), old, status > 0, "", 0)
        print (difference == "" ? "same" : "differs " difference)
        if (old_column) show("baseline", old_line, old_column)
        if (new_column) show("this run", new_line, new_column)
    }

    function count(lines) {
        return lines " line" (lines == 1 ? "" : "s")
    }

    function note(text, a, a_column, b, b_column) {
        difference = text; old_line = a; old_column = a_column; new_line = b; new_column = b_column
    }

    function show(label, line, column,    first) {
        first = column > 100 ? column - 60 : 1
        print "  " label ": " (first > 1 ? "..." : "") substr(line, first, 140) (length(line) >= first + 140 ? "..." : "")
    }

    # Names a difference that the two lines would not show.
    function unseen(a, b) {
        if (a "\r" == b || a == b "\r") return ", which ends with CR LF in only one of the two"
        gsub(/[ \t]/, "", a)
        gsub(/[ \t]/, "", b)
        return a "" == b "" ? ", in its blanks" : ""
    }

    function first_unequal(a, b,    at) {
        for (at = 1; substr(a, at, 1000) == substr(b, at, 1000); at += 1000) continue
        while (substr(a, at, 1) == substr(b, at, 1)) at++
        return at
    }

    function compare_parts(a, b,    a_count, b_count, i, where) {
        a_count = cut(a, a_parts, a_columns)
        b_count = cut(b, b_parts, b_columns)
        for (i = 1; i <= a_count && i <= b_count; i++) {
            if (a_parts[i] == b_parts[i]) continue
            if (!is_number(a_parts[i]) || !is_number(b_parts[i])) break
            if (is_close(a_parts[i], b_parts[i])) continue
            where = ", where " substr(b_parts[i], 1, 60) " is too far from " substr(a_parts[i], 1, 60)
            break
        }
        if (i <= a_count || i <= b_count) note("differs in line " NR where, a, a_columns[i], b, b_columns[i])
    }

    function cut(line, parts, columns,    pieces, total, n, i, part, at) {
        gsub(/[A-Za-z_][A-Za-z_0-9]*|[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([EeDdQq][-+]?[0-9]+)?|[^ \t\r]/, "&\n", line)
        total = split(line, pieces, "\n") - 1
        at = 1
        for (i = 1; i <= total; i++) {
            part = pieces[i] ""
            at += length(part)
            # Fortran leaves out the letter before an exponent of three digits.
            if (n && part ~ /^[-+][0-9][0-9][0-9]$/ && parts[n] ~ /^[-+]?[0-9]*\.[0-9]+$/) {
                parts[n] = parts[n] "e" part
            } else {
                sub(/^[ \t\r]+/, "", part)
                parts[++n] = part ""
                columns[n] = at - length(part)
            }
        }
        columns[n + 1] = at
        return n + 0
    }

    function is_number(part) {
        return part ~ /^[-+]?\.?[0-9]/
    }

    # The number is its sign, times 0.DIGITS, times ten to its exponent. Zero has no digits.
    function read_number(text, number,    exponent, point) {
        number["sign"] = text ~ /^-/ ? -1 : 1
        sub(/^[-+]/, "", text)
        if (match(text, /[EeDdQq]/)) {
            exponent = substr(text, RSTART + 1) + 0
            text = substr(text, 1, RSTART - 1)
        }
        point = index(text, ".")
        exponent += point ? point - 1 : length(text)
        sub(/\./, "", text)
        match(text, /^0*/)
        number["digits"] = substr(text, RLENGTH + 1)
        number["exponent"] = exponent - RLENGTH
        number["fraction"] = ("0." substr(number["digits"], 1, 20)) + 0
    }

    function digit(number, place) {
        place = number["exponent"] - place
        return place < 1 || place > length(number["digits"]) ? 0 : number["sign"] * substr(number["digits"], place, 1)
    }

    function scaled(fraction, exponent) {
        return fraction * 10 ^ (exponent > 200 ? 200 : exponent < -200 ? -200 : exponent)
    }

    # The two differ by `gap` times ten to `place`.
    function is_close(old_text, new_text,    place, last, gap, allowed) {
        read_number(old_text, x)
        read_number(new_text, y)
        if (x["digits"] == "") x["exponent"] = y["exponent"]
        if (y["digits"] == "") y["exponent"] = x["exponent"]
        if (x["exponent"] ^ 2 + y["exponent"] ^ 2 > 1e18) return 0
        place = x["exponent"] > y["exponent"] ? x["exponent"] : y["exponent"]
        last = x["exponent"] - length(x["digits"])
        if (y["exponent"] - length(y["digits"]) < last) last = y["exponent"] - length(y["digits"])
        while (place > last && gap < 1e15 && gap > -1e15) {
            place--
            gap = gap * 10 + digit(y, place) - digit(x, place)
        }
        allowed = scaled(atol["fraction"], atol["exponent"] - place)
        allowed += scaled(rtol["fraction"] * x["fraction"], rtol["exponent"] + x["exponent"] - place)
        return (gap < 0 ? -gap : gap) <= allowed * (1 + 1e-14)
    }' <"$2"
}
