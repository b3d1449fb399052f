"""pool.py faulty|mended: two processes share out long and short tasks, in halves or one by one."""

import os
import sys
import time
from multiprocessing import get_context


def count(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(number * number for number in range(5000))


def bind(cpus):
    os.sched_setaffinity(0, [cpus.get()])


context, tasks = get_context("fork"), [0.1] * 20 + [0.035] * 20
cpus = context.SimpleQueue()
for cpu in sorted(os.sched_getaffinity(0))[:2]:
    cpus.put(cpu)
with context.Pool(2, bind, [cpus]) as pool:
    start = time.monotonic()
    pool.map(count, tasks, chunksize=20 if sys.argv[1] == "faulty" else 1)
    print(f"seconds={time.monotonic() - start}")
