import resource
import subprocess
import sys


def test_the_soft_open_file_limit_is_raised_to_the_hard_one():
    hard = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 512)
    code = f"""
from resource import *
from pombo.server.process import raise_open_file_limit
setrlimit(RLIMIT_NOFILE, (64, {hard}))
raise_open_file_limit()
print(getrlimit(RLIMIT_NOFILE)[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) == hard
