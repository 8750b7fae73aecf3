"""Where the `solomix` command and `python -m solomix` start."""

import signal


def main() -> None:
    # Until the command takes the signals there is nothing to clean up, so Ctrl-C needs no traceback.
    if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from solomix.cli import main

    main.main()


if __name__ == "__main__":
    main()
