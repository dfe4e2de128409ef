# SPDX-License-Identifier: MIT
"""Sphinx's settings for the manual, which `make docs` builds."""

project = "scenic"
nitpicky = True
# Literal blocks are commands, drawings and several languages.
highlight_language = "none"
# Smart quotes would turn the two hyphens of an option into a dash.
smartquotes = False
html_title = "The scenic manual"
html_show_copyright = False
