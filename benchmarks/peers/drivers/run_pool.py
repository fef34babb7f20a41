"""Floor for Python functions: ProcessPoolExecutor, one submit() for each call."""

from concurrent.futures import ProcessPoolExecutor

from common import SLOTS, arguments, result


def inc(i):
    return i + 1


if __name__ == "__main__":
    _, n, _ = arguments()
    with ProcessPoolExecutor(SLOTS) as pool:
        result(sum(f.result() for f in [pool.submit(inc, i) for i in range(n)]))
