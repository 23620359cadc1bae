"""Print pip constraints that pin each dependency to its floor."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in (*project["dependencies"], *project["optional-dependencies"]["dask"]):
    sys.stdout.write(re.sub(r"(\[.*\])?>=([^,]+).*", r"==\2\n", requirement))
