"""Finds the 1000th prime with primes.c. Each round of jobs is chosen from the results of the last.

Usage: python search.py [EXECUTOR]
"""

import asyncio
import sys
from pathlib import Path

from executors import Job, Result, Runner

WANTED = 1000
HERE = Path(__file__).resolve().parent


async def passing(runner: Runner, name: str, run: str) -> Result:
    handle = await runner.submit(Job(name, run=run, cwd=HERE, time="2m"))
    result = await handle
    if result.state != "passed":
        # An error that leaves the Runner's block cancels the other jobs.
        raise RuntimeError(f"{name} is {result.state}: {result.detail}")
    return result


async def primes_below(runner: Runner, limit: int) -> int:
    result = await passing(runner, f"below {limit}", f"out/primes sieve {limit}")
    return int(result.stdout.read_text().split()[0])


async def main(executor: str = "local") -> None:
    async with Runner(name="search", executor=executor) as runner:
        await passing(runner, "build", "mkdir -p out; ${CC:-cc} -std=c99 -O2 -o out/primes primes.c")
        low, high = 1, 10_000  # too few primes are below `low`, and enough are below `high`
        while high - low > 1:
            step = max((high - low) // 4, 1)
            limits = range(low + step, high, step)
            counts = await asyncio.gather(*(primes_below(runner, limit) for limit in limits))
            for limit, count in zip(limits, counts, strict=True):
                if count < WANTED:
                    low = max(low, limit)
                else:
                    high = min(high, limit)
    print(f"prime number {WANTED} is {low}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
