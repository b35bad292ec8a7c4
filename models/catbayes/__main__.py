import atexit
import gc


def run() -> None:
    """The command, as a process of its own."""
    # The libraries make millions of objects that live to the end. Looking through them for garbage, as they are
    # imported and again at exit, would take a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from catbayes.cli import main

    main()


if __name__ == "__main__":
    run()
