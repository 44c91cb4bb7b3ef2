"""The commands and their options."""

import argparse
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from bayescope.models.errors import InputError

_FIT_EXAMPLES = """examples:
  bayescope fit model.py
  bayescope fit trial.csv 'change ~ arm + age' --save trial.nc
  bayescope fit trial.csv 'dizzy ~ arm + age' --family bernoulli --prior 'age=Normal(0, 0.1)'
  bayescope fit schools.csv 'score ~ hours' --by school"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    words = [word for word in rest if not word.startswith("-")]
    if options.command == "fit" and rest and rest == words:
        if options.formula is not None or len(words) > 1:
            parser.error(f"did not expect {' '.join(words)}. Put the whole formula in quotes, as in 'y ~ x'")
        options.formula = words[0]  # argparse before Python 3.13.1 misses a formula that follows an option
    elif rest:
        parser.error(f"did not expect {' '.join(rest)}")
    return options


def _parser() -> _Parser:
    parser = _Parser(prog="bayescope", description="Fit a model by MLE, MAP, NUTS and ADVI, and compare the four.")
    parser.add_argument("--version", action="version", version=f"bayescope {version('bayescope')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> _Parser:
        layout = argparse.RawDescriptionHelpFormatter
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog, formatter_class=layout)

    demo = command("demo", "estimate a coin's chance of heads, and write a report")
    demo.add_argument("--heads", type=int, default=7, metavar="N", help="default: 7")
    demo.add_argument("--tosses", type=int, default=10, metavar="N", help="default: 10")
    _add_fitting_options(demo)

    fit = command("fit", "fit a formula to a table, or the PyMC model in a file", _FIT_EXAMPLES)
    fit.add_argument("source", metavar="FILE", help="a CSV, TSV, Excel or Parquet table, or a .py file with a pm.Model")
    fit.add_argument("formula", metavar="FORMULA", nargs="?", help="for a table, such as 'y ~ x + (1 | group)'")
    _add_fitting_options(fit)
    table = fit.add_argument_group("for a table")
    table.add_argument("--family", metavar="NAME", help="such as bernoulli, poisson or cumulative (default: gaussian)")
    table.add_argument("--link", metavar="NAME", help="such as probit (default: the family's usual one)")
    table.add_argument(
        "--prior",
        action="append",
        type=_prior,
        metavar="[TERM=]PRIOR",
        help="such as 'age=Normal(0, 1)', or flat, ridge, lasso or horseshoe for all slopes; repeatable",
    )
    _add_encoding(table)
    table.add_argument("--by", metavar="COLUMN", help="fit the rows of each value of this column separately")
    table.add_argument("--scheduler", metavar="ADDRESS", help="run the fits of --by on this Dask cluster")
    model = fit.add_argument_group("for a model file")
    model.add_argument(
        "--potential",
        action="append",
        type=_role,
        metavar="NAME=ROLE",
        help="whether a pm.Potential is a prior or a likelihood; repeatable",
    )
    model.add_argument(
        "--latent",
        type=_names,
        metavar="NAME,...",
        help="the variables that MLE and MAP integrate out; '' for none (default: group effects)",
    )

    predict = command("predict", "predict for new rows from a saved fit")
    predict.add_argument("fit", metavar="FIT", help="a file written by --save")
    predict.add_argument("data", metavar="NEW_DATA", help="a table with the model's predictors")
    predict.add_argument(
        "--kind", choices=("mean", "observation"), default="mean", help="the mean (the default) or a new outcome"
    )
    predict.add_argument("--csv", metavar="PATH", help="write the predictions to this file instead of printing them")
    _add_encoding(predict)
    _add_seed_and_json(predict)

    report = command("report", "write the HTML report of a saved fit")
    report.add_argument("fit", metavar="FIT", help="a file written by --save")
    report.add_argument("--report", "-o", metavar="PATH", help="where to write it (default: a new file here)")

    rank = command("rank", "rank saved fits to the same data, best first")
    rank.add_argument("fits", metavar="FIT", nargs="+", help="two or more files written by --save")
    rank.add_argument("--report", metavar="PATH", help="also write the ranking as an HTML page")
    _add_seed_and_json(rank)
    return parser


def _add_fitting_options(parser: _Parser) -> None:
    parser.add_argument("--methods", type=_names, metavar="NAME,...", help="some of mle,map,nuts,advi (default: all)")
    report = parser.add_mutually_exclusive_group()
    report.add_argument("--report", metavar="PATH", help="where to write the HTML report (default: a new file here)")
    report.add_argument("--no-report", action="store_true", help="write no report, as is the default with --json")
    parser.add_argument(
        "--save", metavar="PATH", help="save the fit as netCDF; with --by, a folder from which a stopped run resumes"
    )
    _add_seed_and_json(parser)


def _add_seed_and_json(parser: _Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--seed", type=_seed, metavar="N", help="makes the result repeatable")


def _add_encoding(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of a text table, such as gbk or cp1252 (default: utf-8)")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, but is {text!r}")
    return int(text)


def _role(text: str) -> tuple[str, str]:
    name, _, role = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"must be NAME=prior or NAME=likelihood, but is {text!r}")
    return name.strip(), role.strip()


def _prior(text: str) -> tuple[str, str]:
    """A term and its prior. The sign between them is the first that is outside brackets and backquotes."""
    depth = 0
    for mark in re.finditer(r"`[^`]*`|[][()=]", text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if mark[0] == "=" and depth == 0:
            return text[: mark.start()].strip(), text[mark.end() :].strip()
    return "slopes", text.strip()
