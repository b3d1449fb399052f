"""Has a range `inner` of 0.2 s within a range `step`, in a child, between a start and a stop."""

import os
import time

import vesper_profiler as vesper


@vesper.range("inner")
def work():
    time.sleep(0.2)
    raise KeyError


if os.fork() == 0:
    vesper.start()
    with vesper.range("step"):
        try:
            work()
        except KeyError:
            vesper.mark("done")
    vesper.stop()
    os._exit(0)
os.wait()
