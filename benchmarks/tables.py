"""These functions print a benchmark's results as Markdown tables, ready for docs/performance.md."""

import random
import statistics


def print_heading(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    print("|", *(f"{cell} |".lstrip() for cell in cells), flush=True)


def median_and_range(values, digits):
    """Return a cell such as `79 (71 to 86)`, with `digits` digits after the point."""
    median = statistics.median(values)
    return f"{median:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def median_and_interval(values, digits):
    """The same with the median's 95% confidence interval, which is found by resampling."""
    draw = random.Random(0).choices
    medians = [statistics.median(draw(values, k=len(values))) for _ in range(10_000)]
    low, *_, high = statistics.quantiles(medians, n=40)
    return f"{statistics.median(values):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
