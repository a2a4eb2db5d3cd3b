"""Rehearses scripts/gpu-check on the emulator, with stand-ins for compute-sanitizer.

Usage: gpu_check.py PATH_TO_VRGNN [STAGE...]

Name stages to rehearse them in place of the usual ones, which leave out first-use and pytorch.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
STAGES = (
    "kernels losses links time job overlap memcheck bench same-bits overflow staged nccl"
    " initcheck racecheck"
)

# It notes the tool, the cap on multiprocessors and vrgnn's command, and then runs that.
WORKING = 'echo "$2 $6 $VRGNN_CUDA_MULTIPROCESSORS" >> "$0.log"; shift 4; exec "$@"'
REFUSING = 'echo "========= Error: Device not supported."; exit 9'
IDLE = 'echo "========= ERROR SUMMARY: 0 errors"'
FINDS_AN_OVERRUN = 'echo "=========     at advance_clock+0x10"; exit 9'
FINDS_ONE_IN_TRAINING = 'shift 4; "$@"; [ "$2" = doctor ] || exit 9'


def rehearse(sanitizer: str, stages: list[str], status: int) -> tuple[dict[str, dict], set[str]]:
    """Gives each job's record by its name, and what the sanitizer noted."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stand_in = folder / "compute-sanitizer"
        stand_in.write_text(f"#!/bin/sh\n{sanitizer}\n")
        stand_in.chmod(0o755)
        notes = folder / "compute-sanitizer.log"
        notes.touch()
        command = [sys.executable, SCRIPTS / "gpu-check", folder, "--binary", sys.argv[1]]
        finished = subprocess.run(
            [*command, "--quick", "--stages", *stages],
            env=os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            text=True,
        )
        assert finished.returncode == status, finished.stdout
        jobs = json.loads((folder / "gpu-check.json").read_text())["stages"]
        noted = {line.strip() for line in notes.read_text().splitlines()}
    return {job["name"]: job for job in jobs}, noted


def stages_of(jobs: dict[str, dict]) -> list[str]:
    return list(dict.fromkeys(name.split()[0] for name in jobs))


def check_stages(stages: list[str]) -> None:
    jobs, noted = rehearse(WORKING, stages, 0)
    assert set(stages) <= set(stages_of(jobs)), list(jobs)
    for name, job in jobs.items():
        assert job["status"] == "passed" or (name, job["status"]) == ("nccl", "n/a"), job
        if name.startswith("overflow") and "placement" in job:
            assert 0 < job["cached_share"] < 0.1, job
    for tool in {"memcheck", "initcheck", "racecheck"}.intersection(stages):
        assert {f"{tool} doctor", f"{tool} train", f"{tool} train 1"} <= noted, noted


def check_sanitizers() -> None:
    for sanitizer, status, expected in [
        (REFUSING, 0, ["not run", "not run"]),
        (IDLE, 0, ["not run", "not run"]),
        (FINDS_AN_OVERRUN, 1, ["failed", "failed"]),
        (FINDS_ONE_IN_TRAINING, 1, ["passed", "failed"]),
    ]:
        jobs, _ = rehearse(sanitizer, ["memcheck"], status)
        assert stages_of(jobs) == ["machine", "memcheck"], list(jobs)
        statuses = [jobs[name]["status"] for name in sorted(jobs) if name != "machine"]
        assert statuses == expected, (sanitizer, jobs)


def main() -> None:
    emulate = [SCRIPTS / "emulate", "printenv", "VRGNN_CUDA_DRIVER"]
    emulator = subprocess.check_output(emulate, text=True).strip()
    os.environ.update(VRGNN_CUDA_DRIVER=emulator, VRGNN_NCCL_LIBRARY=emulator)
    check_stages(sys.argv[2:] or STAGES.split())
    check_sanitizers()
    print("scripts/gpu-check passes its rehearsal")


if __name__ == "__main__":
    main()
