"""The time and the peak memory of a new Python process. Needs Linux."""

import subprocess
import sys

# A process inherits its parent's peak, so a small one starts the command. The peak that it reads is that of the
# largest descendant.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cost_of_python(folder, *arguments):
    command = [sys.executable, "-c", _MEASURE, sys.executable, *arguments]
    seconds, kibibytes = subprocess.check_output(command, cwd=folder, text=True).split()
    return {"seconds": float(seconds), "megabytes": int(kibibytes) * 1024 / 1e6}
