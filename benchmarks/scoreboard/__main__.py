"""Measure each engine that has no figures yet, and write the site."""

import argparse
import sys
import time
from pathlib import Path

import msgspec
from board import CHECKOUT, Board
from measuring import SUITES, build_suites, measure, stored_result
from pages import read_rows, summary, write_site

_MARK = "made-by-the-scoreboard"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scoreboard", description=__doc__)
    parser.add_argument("engines", nargs="*", help="Default: all of the board's.")
    parser.add_argument("--again", action="store_true", help="Measure them even if they have figures.")
    parser.add_argument("--board", type=Path, default=Path(__file__).with_name("board.toml"))
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "build-scoreboard")
    options = parser.parse_args()
    folder = options.folder.resolve()
    try:
        board = msgspec.toml.decode(options.board.read_text("utf-8-sig"), type=Board)
        for name in board.engines:
            board.method_of(name)  # This reads its adapter.
    except (OSError, ValueError, msgspec.DecodeError) as error:
        parser.error(f"{options.board}: {error}")
    if unknown := set(options.engines) - set(board.engines):
        parser.error(f"there is no engine {min(unknown)!r}; the board has {', '.join(board.engines)}")
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _MARK).exists():
        parser.error(f"{folder} holds other files; choose a new folder")
    (folder / _MARK).touch()

    names = options.engines or list(board.engines)
    _measure_what_is_left(board, names, folder, again=options.again)
    rows = read_rows(board, folder / "work")
    write_site(board, rows, folder / "work", folder / "site")
    print("", *summary(board, rows), "", f"See {folder / 'site/index.html'}", sep="\n")
    sys.exit(any(row.result.problem for row in rows if row.name in names))


def _measure_what_is_left(board: Board, names: list[str], folder: Path, *, again: bool) -> None:
    results = {name: stored_result(board, name, folder / "work" / name) for name in names}
    left = [name for name, result in results.items() if again or not result or result.problem]
    if left:
        print("Building the suites", flush=True)
        build_suites(board, folder / SUITES)
    for name in left:
        print(f"Measuring {name}", flush=True)
        started = time.monotonic()
        result = measure(board, name, folder / "work" / name, folder / SUITES, again=again)
        print(f"  {result.problem or 'done'}, after {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("Interrupted. Run it again to go on.", file=sys.stderr)
        sys.exit(130)
