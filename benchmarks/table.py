"""Shows a case's rows as a Markdown table."""

from benchmarks.rounds import RATIO, Row, Rows


def markdown(rows: Rows) -> str:
    """The first figure of a case is its main one: it comes with its range, and then the ratio."""
    columns = list(dict.fromkeys(name for row in rows.values() for each in row.samples for name in each))
    columns[1:] = sorted(columns[1:], key=lambda name: name != RATIO)
    lines = [["Contender", *columns, "Target"]]
    for name, row in rows.items():
        lines.append([name, *(_cell(row, column, column == columns[0]) for column in columns), _remark(row)])
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(row: Row, column: str, with_range: bool) -> str:
    middle = row.median(column)
    if middle is None:
        return ""
    if not with_range or len(row.samples) == 1:
        return _number(middle)
    values = [sample[column] for sample in row.samples]
    return f"{_number(middle)} ({_number(min(values))} to {_number(max(values))})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _remark(row: Row) -> str:
    if row.skipped:
        return f"skipped: {row.skipped}"
    if row.failed:
        return f"**failed**: {row.failed}"
    return "; ".join(f"{target}: {'met' if met else '**missed**'}" for target, met in row.targets)
