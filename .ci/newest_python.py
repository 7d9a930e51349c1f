"""Installs the newest Python that Pombo supports, from conda-forge, into the given directory."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve

# The last part chooses the ordinary build over the free-threaded one.
PYTHON = "python 3.15.* *_cp315"


async def main(directory: str) -> None:
    packages = await solve(["conda-forge"], [PYTHON], virtual_packages=VirtualPackage.detect())
    await install(packages, directory, show_progress=False)


asyncio.run(main(sys.argv[1]))
