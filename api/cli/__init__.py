"""The `bayescope` command. Results go to standard output, and progress and errors to standard error."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from bayescope.cli.arguments import parse
from bayescope.inference.findings import FitWarning
from bayescope.models.errors import InputError

BAD_INPUT, INTERRUPTED, OUTPUT_CLOSED = 2, 130, 141  # the last two are what a shell reports for those signals


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not lose the fit
    try:
        options = parse(argv)
        from bayescope.cli import commands  # after parsing, so that --help does not wait for pandas

        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the output shows every finding
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return OUTPUT_CLOSED
    except (InputError, OSError) as error:
        from bayescope.reports.text import printable

        print(f"bayescope: {printable(error, keep='\n')}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("bayescope: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0
