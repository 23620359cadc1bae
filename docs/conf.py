"""Sphinx settings."""

import hashdx

project = "hashdx"
author = "The hashdx developers"
project_copyright = "2027, the hashdx developers"
release = hashdx.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
html_theme = "furo"
html_title = "hashdx"
default_role = "literal"
autodoc_typehints = "none"
napoleon_custom_sections = [("Returns", "notes_style")]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_in_temp = True
nb_execution_timeout = 600
nb_merge_streams = True
