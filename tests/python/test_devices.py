"""A GPU that is there and goes unused gets a warning. These run on the emulator."""

import json
import os
import subprocess
import sys
from pathlib import Path

EMULATE = Path(__file__).parents[2] / "scripts/emulate"

# A process keeps its first driver, so each case has a process of its own.
PROGRAM = """
import json, multiprocessing, sys, warnings, vrgnn

def warnings_of(use, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        use("demo", **settings)
    return [str(warning.message) for warning in caught if "GPU" in str(warning.message)]

def report():
    found = [warnings_of(vrgnn.train, **small), warnings_of(model.predict, nodes=[0])]
    found += [warnings_of(model.evaluate), warnings_of(model.embed, nodes=[0])]
    found += [warnings_of(model.predict, nodes=[0], device="cpu")]
    print(json.dumps(found), flush=True)

small = {"layers": 1, "hidden": 8, "max_steps": 1}
model = vrgnn.train("demo", device="cpu", **small).model
if sys.argv[1] == "fork":
    model.predict("demo", nodes=[0], device="cuda")
    worker = multiprocessing.get_context("fork").Process(target=report)
    worker.start()
    worker.join()
else:
    report()
"""

IDLE_KERNELS = "int cuLaunchKernel(void) { return 0; }"
# NVIDIA's driver answers so in a process that was forked after it had started.
ONE_PROCESS = """
#include <unistd.h>
int cuInit(void) {
    static int owner;
    if (!owner) owner = getpid();
    return owner == getpid() ? 0 : 3;
}
"""


def emulator_with(overrides):
    """The path of a driver that has these functions in place of the emulator's."""
    emulator = subprocess.check_output([EMULATE, "printenv", "VRGNN_CUDA_DRIVER"], text=True)
    Path("driver.c").write_text(overrides)
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-o", "driver.so"]
    subprocess.run(["cc", *flags, "driver.c", emulator.strip()], check=True)
    return str(Path("driver.so").absolute())


def gpu_warnings(process, **variables):
    """Those of training, predict, evaluate and embed, and last of a call that asks for the CPU."""
    words = [sys.executable, "-c", PROGRAM, process]
    return json.loads(subprocess.check_output(words, env=os.environ | variables, timeout=300))


def assert_each_use_warns(found, *words):
    assert [len(texts) for texts in found] == [1, 1, 1, 1, 0]
    for [text] in found[:-1]:
        assert all(word in text for word in ("running on the CPU", '`device="cpu"`', *words)), text


def test_only_a_gpu_that_is_there_gets_a_warning():
    driver = emulator_with(IDLE_KERNELS)
    failing = gpu_warnings("same", VRGNN_CUDA_DRIVER=driver, VRGNN_SKIP_GPU_CHECK="0")
    assert_each_use_warns(failing, "fails its check")
    assert gpu_warnings("same") == [[]] * 5
    assert gpu_warnings("same", VRGNN_CUDA_DRIVER=driver, VRGNN_EMULATOR_DEVICES="0") == [[]] * 5


def test_a_forked_worker_gets_a_warning():
    driver = emulator_with(ONE_PROCESS)
    found = gpu_warnings("fork", VRGNN_CUDA_DRIVER=driver, VRGNN_SKIP_GPU_CHECK="1")
    assert_each_use_warns(found, "forked", "`spawn`")
