"""What the four commands share: argument types, checks of their outputs, and exit statuses."""

import argparse
import math
import signal
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from calopipe import files
from calopipe.errors import Error, UsageError
from calopipe.files import PathLike
from calopipe.results import PointChoice
from calopipe.writing import Output

_Value = TypeVar("_Value")


def expecting(expected: str) -> Callable[[Callable[[str], _Value]], Callable[[str], _Value]]:
    """Makes an argparse type of a function that raises ValueError, with a message that says what is expected."""

    def decorate(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
        def checked(text: str) -> _Value:
            try:
                return parse(text)
            except ValueError:
                raise argparse.ArgumentTypeError(f'got "{text}"; expected {expected}') from None

        return checked

    return decorate


@expecting("a number above 0")
def positive(text: str) -> float:
    """For argparse."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def between(least: int, most: int) -> Callable[[str], int]:
    """For argparse: a whole number in this range."""

    @expecting(f"a whole number from {least} to {most}")
    def parse(text: str) -> int:
        if not least <= int(text) <= most:
            raise ValueError(text)
        return int(text)

    return parse


@expecting("a point's number, or settings such as grown.seed_threshold=4,clusters.energy_cut=300")
def scan_point(text: str) -> PointChoice:
    """For argparse."""
    if "=" not in text:
        return int(text)
    return {key.strip(): value.strip() for key, value in (setting.split("=", 1) for setting in text.split(","))}


def add_force_option(parser: argparse.ArgumentParser) -> None:
    """The option that `Output.force` comes from."""
    text = "replace a file of the output's name even if it is write-protected, or no earlier output"
    parser.add_argument("--force", action="store_true", help=text)


def check_outputs(outputs: Iterable[Output | None], inputs: Iterable[PathLike | None]) -> None:
    """Fails, before any work is done, if an output has no place or would replace a file that it must not."""
    sources = [files.locate(name) for name in inputs if name]
    taken = set()
    for output in filter(None, outputs):
        if output.path.exists() and any(map(output.path.samefile, sources)):
            raise UsageError(f"{output} is one of the inputs; choose another name for the output")
        if output.path.resolve() in taken:
            raise UsageError(f"{output} is the name of two outputs")
        taken.add(output.path.resolve())
        output.check()


def exit_status(program: str, work: Callable[[], int | None]) -> int:
    """Runs a command's work. An error becomes one line on stderr, and a signal unwinds so that no part file stays."""
    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        return work() or 0
    except Error as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        text = f"{error.filename}: {error.strerror}" if error.filename else error
        print(f"{program}: {text}", file=sys.stderr)
        return 1
    except MemoryError:
        print(f"{program}: there is not enough memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
