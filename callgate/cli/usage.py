"""`callgate usage` asks a running cluster who used what, or has it import usage logs."""

import argparse
import csv
import sys
from pathlib import Path
from urllib.parse import urlencode

from callgate.cli.admin_client import AdminClient, add_cluster_arguments, print_json
from callgate.cli.terminal import align_columns
from callgate.cli.usage_import import import_logs
from callgate_router.apis.serializer import Json
from callgate_router.storage.usage_reports import FIGURES

SUMMARY = "show who used what, or import usage logs"
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def run(words: list[str]) -> int:
    """Print the usage. After an import, return 1 if a record was invalid."""
    parser = _parser()
    options = parser.parse_args(words)
    if options.logs and "://" in options.logs[-1]:  # `--import` has taken the URL too.
        options.url = options.logs.pop()
        if not options.logs:
            parser.error("--import needs a FILE")
    client = AdminClient(options.url, options.key)
    if options.logs:
        return import_logs(client, list(map(Path, options.logs)), as_json=options.json)
    if options.json and options.csv:
        parser.error("give --json or --csv, not both")
    query = {name: getattr(options, name) for name in ("since", "until", "by", "tenant")}
    given = {name: value for name, value in query.items() if value is not None}
    report = client.call("GET", f"usage?{urlencode(given)}", Json)
    if options.json:
        print_json(report)
    elif options.csv:
        _print_csv(report)
    else:
        _print_table(report)
    return 0


def _print_table(report: Json) -> None:
    groups, data = report["by"], report["data"]
    rows = [[name.upper().replace("_", " ") for name in (*groups, *FIGURES)]]
    rows += [[row[name] or "-" for name in groups] + _figures(row) for row in data]
    if len(data) > 1:
        totals = {name: sum(row[name] for row in data) for name in FIGURES}
        rows.append(["(total)", *[""] * (len(groups) - 1), *_figures(totals)])
    print("\n".join(align_columns(rows)) if data else "No request matches.")


def _figures(row: Json) -> list[str]:
    return [f"{row[name]:,.4f}" if name == "cost" else f"{row[name]:,}" for name in FIGURES]


def _print_csv(report: Json) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*report["by"], *FIGURES])
    for row in report["data"]:
        names = [_as_text(row[name] or "") for name in report["by"]]
        writer.writerow(names + [row[name] for name in FIGURES])


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula, unless an apostrophe is first."""
    is_formula = name.lstrip().startswith(_FORMULA_STARTS) or not name[:1].isprintable()
    return f"'{name}" if is_formula else name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="callgate usage", description=f"{SUMMARY.capitalize()}. Times are in UTC."
    )
    add_cluster_arguments(parser)
    add = parser.add_argument
    add("--since", metavar="TIME", help="such as 7d, 12h, 2027-01 or 2027-01-15; default: ever")
    add("--until", metavar="TIME", help="the first moment that is left out; default: now")
    add("--by", metavar="LIST", help="of tenant, model, key and day; default: tenant,model")
    add("--tenant", help="show only this tenant")
    add("--csv", action="store_true", help="print CSV, for a spreadsheet")
    add(
        "--import",
        dest="logs",
        nargs="+",
        metavar="FILE",
        help="add the records in these usage logs; those that are there already are skipped",
    )
    return parser
