"""Installs packages from conda-forge into a directory: conda.py DIRECTORY PACKAGE..."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(directory: str, *packages: str) -> None:
    found = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(found, directory, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
