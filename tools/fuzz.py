"""Runs the libFuzzer targets, each from the seeds that it makes and a corpus kept in the cache."""

from __future__ import annotations

import subprocess

from tools.build import build, variables
from tools.environments import CACHE

DEFAULT_SECONDS = 120


def main(arguments: list[str]) -> int:
    seconds = next((int(a) for a in arguments if a.isdigit()), DEFAULT_SECONDS)
    names = [a for a in arguments if not a.isdigit()]
    binary = build("fuzz", "cowl_fuzz") / "cowl_fuzz"
    listing = subprocess.run([binary], capture_output=True, text=True, check=True)
    known = listing.stdout.split()
    if unknown := set(names) - set(known):
        raise SystemExit(f"dev: no fuzz target {unknown.pop()}; there are {', '.join(known)}")
    for name in names or known:
        corpus = CACHE / "fuzz" / name
        corpus.mkdir(parents=True, exist_ok=True)
        limits = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=16384"]
        report = ["-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={corpus}-"]
        print(f"dev: fuzzing {name} for {seconds} s", flush=True)
        chosen = {**variables(), "COWL_FUZZ_TARGET": name, "COWL_FUZZ_CORPUS": str(corpus)}
        subprocess.run([binary, corpus, *limits, *report], env=chosen, check=True)
    return 0
