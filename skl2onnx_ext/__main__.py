"""Starts the command line, or says what it lacks."""

import sys

from .errors import SlimInstallError, needing_full_install


def main() -> None:
    try:
        with needing_full_install("The command line"):
            from .cli import run
    except SlimInstallError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    run()


if __name__ == "__main__":
    main()
