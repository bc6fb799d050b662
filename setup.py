"""Refuse another platform at once. pip would otherwise first fail to build llvmlite there."""

import runpy
import sys

if obstacle := runpy.run_path("fuzzer/platforms.py")["obstacle"]():
    sys.exit(obstacle)

from setuptools import setup

setup()
